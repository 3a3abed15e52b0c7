# frozen_string_literal: true

module HeapscopeAgent
  # Has the process's one `Capture`, and ends it before anything that a running profiler would harm.
  module Profiling
    @capture = nil
    @is_commanded = false

    class << self
      # Under `heapscope profile -- COMMAND` every process is `commanded` to profile itself from its start.
      def start(order, commanded: false)
        finish
        @is_commanded = commanded
        @capture = Capture.new(order, commanded: commanded)
        @capture.start
      rescue Errno::ENOENT
        # The command that gave the order has ended, and taken its directory with it.
        nil
      end

      def running?
        !@capture.nil?
      end

      def commanded?
        @is_commanded
      end

      # In a forked child, which does not go on with its parent's profile.
      def drop
        @capture&.drop
        @capture = nil
      end

      # From the recorder's thread.
      def poll
        @capture = nil if @capture && !@capture.poll
      rescue StandardError => e
        finish(Faults.describe(e))
      end

      # A timer that outlived `exec` would kill the next program.
      def finish(problem = nil)
        capture = @capture
        @capture = nil
        capture&.finish(problem)
      end

      # The block forks.
      def across_fork
        forker = Process.pid
        capture = @capture if Core.main_ractor?
        capture&.suspend
        yield
      ensure
        capture&.resume if Process.pid == forker
      end

      def before_trap(signal)
        return unless @capture&.signal&.is?(signal)

        Faults.contain_as_guest { finish("it began to handle signal #{signal} itself, which the profiler needs; try another --mode") }
      end
    end
  end
end
