# frozen_string_literal: true

module HeapscopeAgent
  # The agent's threads, which `Thread.list` does not show.
  class OwnThread < Thread; end

  # Dumps from a copy of the process, so that the process itself stands still only for a collection and a fork.
  class ForkedDump
    # Raised while no child exists, so the dump can still be taken in the process.
    class Impossible < StandardError; end

    # The parent copies each page that it writes to while the child lives. This allows for half of them.
    MEMORY_SHARE = 0.5
    # The fork may take 2 s, finalizers 10 s and the first child 5 s. Polls count only time in which this thread could run.
    POLL_SECONDS = 0.1
    FORK_POLLS = 20
    COLLECTION_POLLS = 100
    CHILD_POLL_SECONDS = 0.01
    CHILD_POLLS = 500

    # `in_child` runs in the fork, before it dumps.
    def initialize(dump, sampler, &in_child)
      @in_child = in_child
      @dump = dump
      @sampler = sampler
    end

    # Returns the counters after the collection.
    def start
      raise Impossible, "memory is too short for a fork" unless Memory.spare?(MEMORY_SHARE * Memory.resident.first.to_i)

      supervise(start_helper)
      return @counters if @counters && !@child_failed
      # A dump in the process would be no safer then.
      raise "its fork hung, as one can while Ractors run" if @child_failed && defined?(Ractor) && Ractor.count > 1

      raise Impossible, "it cannot fork (#{@problem || 'is there a limit on processes?'})"
    end

    private

    def start_helper
      OwnThread.start { Thread.handle_interrupt(Object => :immediate) { collect_and_fork } }
    rescue ThreadError => e
      raise Impossible, "it cannot fork (#{e.message})"
    end

    # At a limit on processes Ruby's fork tries again for ever, and here the collector is off meanwhile.
    def supervise(helper)
      polls = Hash.new(0)
      until helper.join(POLL_SECONDS)
        polls[@step] += 1
        helper.kill if polls[:fork] == FORK_POLLS
        next if polls[:collection] < COLLECTION_POLLS

        @given_up = true
        raise "finalizers held up the collection"
      end
    end

    def collect_and_fork
      # The longest turn, so that no other thread runs between the collection and the fork.
      Thread.current.priority = 3
      started = now
      @step = :collection
      Dump.collect
      return if @given_up

      Dump.without_collections { fork_child }
      @counters = { pause_ms: now - started }.merge(@sampler.after_forced_gc)
      reap
    rescue Exception => e # rubocop:disable Lint/RescueException
      @problem = e.message
    end

    # It polls, so that a child that hangs can be ended.
    def reap
      (1..2 * CHILD_POLLS).each do |polls|
        return @child_failed = !Process.last_status.success? if Children.claim?(Original::WAIT.call(@first_child, Process::WNOHANG))

        @child_failed = Process.kill(:KILL, @first_child) if polls == CHILD_POLLS
        sleep CHILD_POLL_SECONDS
      end
    end

    def fork_child
      threads = Original::THREADS.call
      corrections = ThreadLines.of(threads)
      @step = :fork
      @first_child = Children.adopt { Original::FORK.call }
      @step = :child
      return unless @first_child.to_i.zero?

      # Before Ruby 3.0 the threads are roots too.
      Detached.run(@dump) do |handlers|
        @in_child.call
        @dump.send_from_child(handlers + (defined?(Ractor) ? [] : threads), corrections, threads, @sampler.work)
      end
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)
    end
  end
end
