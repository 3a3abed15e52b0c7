# frozen_string_literal: true

module HeapscopeAgent
  # Has the process's one `Capture`, and ends it before anything that a running profiler would harm.
  module Profiling
    class << self
      # In each new process. Under `heapscope profile -- COMMAND` all are profiled.
      def restart
        @capture&.drop
        @capture = nil
        take(ENV["HEAPSCOPE_PROFILE"]) if commanded?
      rescue StandardError
        nil
      end

      def commanded?
        ENV.key?("HEAPSCOPE_PROFILE")
      end

      # From the recorder's thread.
      def poll(mailbox)
        @capture = nil if @capture && !@capture.poll
        take(mailbox.take_order("profile").dig(0, 0)) if !@capture && mailbox.order?("profile")
      rescue StandardError => e
        finish(e.message[0, 200])
      end

      # A timer that outlived `exec` would kill the next program. Another Ractor may not look.
      def finish(problem = nil)
        capture = @capture
        @capture = nil if capture
        capture&.finish(problem)
      rescue StandardError
        nil
      end

      def before_trap(signal)
        finish("it began to handle signal #{signal} itself, which the profiler needs; try another --mode") if @capture&.signal&.is?(signal)
      rescue StandardError
        nil
      end

      private

      def take(order)
        @capture = Capture.new(order)
        @capture.start
      end
    end
  end
end
