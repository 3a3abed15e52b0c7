# frozen_string_literal: true

module HeapscopeAgent
  # Dumps from a copy of the process, so that the process itself stands still only for a collection and a fork.
  class ForkedDump
    # `in_child` runs in the fork, before it dumps.
    def initialize(dump, sampler, low_priority:, &in_child)
      @dump = dump
      @sampler = sampler
      @low_priority = low_priority
      @in_child = in_child
    end

    # The block collects the garbage. Returns the counters after that, and for how long the process stood still.
    def start
      outcome = nil
      HiddenFork.new.run do |fork|
        started = Core.now
        Profiling.across_fork do
          yield
          split(fork)
        end
        outcome = { pause_ms: Core.milliseconds_since(started), counters: @sampler.counters }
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
            @dump.send_from_child(handlers, corrections, threads, @sampler.work, &@in_child)
          rescue Errno::EPIPE, Errno::ENOENT
            # heapscope has given up on this dump, and knows why.
            nil
          end
        end
      end
    end
  end
end
