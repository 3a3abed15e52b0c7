# frozen_string_literal: true

module HeapscopeAgent
  # Forks without touching $stdout and $stderr, for `HiddenFork` and `Account`.
  #
  # Ruby's own fork flushes both streams first. But either can be closed or be a mock, and writing to a real one lets
  # other threads run. So stand-ins take their place for that moment.
  module QuietFork
    # Replaces a stream, and swallows the forking thread's flush. Whatever another thread sends it meanwhile goes to the
    # real stream.
    class StandIn < BasicObject
      def initialize(stream, &on_flush)
        @stream = stream
        @forker = Thread.current
        @on_flush = on_flush
      end

      def write(*texts)
        @stream.write(*texts)
      end

      def flush
        Core.same?(Thread.current, @forker) ? @on_flush.call : @stream.flush
      end

      def method_missing(...) # rubocop:disable Style/MissingRespondToMissing
        @stream.__send__(...)
      end
    end

    class << self
      # Returns the child's id in the parent. In the child it returns 0, with the garbage collector turned off.
      def call
        streams = [$stdout, $stderr]
        $stdout = StandIn.new($stdout) { nil }
        # Ruby flushes $stderr last, so the real streams are back in place before the fork itself.
        $stderr = StandIn.new($stderr) { put_back(*streams) }
        child = FORK.call || 0
        GC.disable if child == 0 # rubocop:disable Style/NumericPredicate -- a method call could allocate
        child
      ensure
        put_back(*streams)
      end

      private

      # Restores the real streams, unless the application has assigned others since.
      def put_back(stdout, stderr)
        $stdout = stdout if StandIn === $stdout # rubocop:disable Style/CaseEquality
        $stderr = stderr if StandIn === $stderr # rubocop:disable Style/CaseEquality
      end
    end
  end
end
