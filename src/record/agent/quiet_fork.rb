# frozen_string_literal: true

module HeapscopeAgent
  # Forks without touching $stdout and $stderr. Ruby's own fork flushes both, but either can be closed or a mock, and
  # writing to a real one lets other threads run.
  module QuietFork
    # Takes a stream's place until the flush. It passes on whatever another thread may send it in that moment.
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
      # Gives the child's id, or 0 in the child, whose collector is then off.
      def call
        streams = [$stdout, $stderr]
        $stdout = StandIn.new($stdout) { nil }
        $stderr = StandIn.new($stderr) { put_back(*streams) }
        child = FORK.call || 0
        GC.disable if child == 0 # rubocop:disable Style/NumericPredicate -- a method call could allocate
        child
      ensure
        put_back(*streams)
      end

      private

      # Unless the application has chosen others since.
      def put_back(stdout, stderr)
        $stdout = stdout if StandIn === $stdout # rubocop:disable Style/CaseEquality
        $stderr = stderr if StandIn === $stderr # rubocop:disable Style/CaseEquality
      end
    end
  end
end
