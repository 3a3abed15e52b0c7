# frozen_string_literal: true

module HeapscopeAgent
  # Takes a dump from a fork, so that the application stands still only for a collection and the fork itself. `Dumper`
  # calls it. `HiddenFork` makes the fork, `Detached` cuts it loose, and `Dump` writes.
  class ForkedDump
    # `in_child` runs in the fork, before it dumps.
    def initialize(dump, counters, low_priority:, &in_child)
      @dump = dump
      @counters = counters
      @low_priority = low_priority
      @in_child = in_child
    end

    # The block collects the garbage. Returns the counters after that collection, and for how many milliseconds the
    # process stood still. The fork may still be writing then.
    def start
      outcome = nil
      HiddenFork.new.run do |fork|
        started = Core.now
        Profiling.across_fork do
          yield
          split(fork)
        end
        outcome = { pause_ms: Core.milliseconds_since(started), counters: @counters.read }
      end
      outcome
    end

    private

    def split(fork)
      threads = Thread.list
      corrections = ThreadLines.of(threads)
      fork.split do
        Faults.contain do
          Detached.run(@dump, low_priority: @low_priority) do |handlers|
            @dump.send_from_child(handlers, corrections, threads, @counters.work, &@in_child)
          rescue Errno::EPIPE, Errno::ENOENT
            # The recorder has given up on this dump, and knows why.
            nil
          end
        end
      end
    end
  end
end
