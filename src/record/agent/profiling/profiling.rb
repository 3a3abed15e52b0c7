# frozen_string_literal: true

module HeapscopeAgent
  # Owns the process's `ProfileRun`, of which there is at most one. `Orders` starts it, `Session` polls it, and `Hooks`
  # end or suspend it before anything that a running profiler would harm.
  module Profiling
    @run = nil
    @is_commanded = false

    class << self
      # `commanded` is true under `heapscope profile -- COMMAND`, where every process profiles itself from its start.
      def start(order, commanded: false)
        finish
        @is_commanded = commanded
        @run = ProfileRun.new(order, commanded: commanded)
        @run.start
      rescue Errno::ENOENT
        # The command that gave the order has ended, and taken its directory with it.
        nil
      end

      def running?
        !@run.nil?
      end

      def commanded?
        @is_commanded
      end

      # Discards the parent's profile in a forked child.
      def drop
        @run&.drop
        @run = nil
      end

      # The agent's thread calls this regularly.
      def poll
        @run = nil if @run && !@run.poll
      rescue StandardError => e
        finish(Faults.describe(e))
      end

      # Ends the profile; `problem` says why if that is early. It must be called before `exec`, because the profiler's
      # timer would survive that, and its signal would kill the next program.
      def finish(problem = nil)
        run = @run
        @run = nil
        run&.finish(problem)
      end

      # Suspends the profiler while the block forks, and resumes it in the parent only.
      def across_fork
        forker = Process.pid
        run = @run if Core.main_ractor?
        run&.suspend
        yield
      ensure
        run&.resume if Process.pid == forker
      end

      # Ends the profile if the application is about to trap the signal that the profiler uses.
      def before_trap(signal)
        return unless @run&.signal&.is?(signal)

        Faults.contain_on_app_thread { finish("it began to handle signal #{signal} itself, which the profiler needs; try another --mode") }
      end
    end
  end
end
