# frozen_string_literal: true

module HeapscopeAgent
  # Carries out the recorder's `dump` orders, which `Orders` passes on, and posts how each went. The dump is written by
  # a `ForkedDump`, or under `--no-fork` by the process itself.
  class Dumper
    # An upper bound on the objects that a dump from a fork allocates in the application's process.
    FORKED_DUMP_OBJECTS = 5_000
    UNCOLLECTED = "it has turned full collections off, so the agent runs none before it ends, and its dumps include garbage"

    def initialize(mailbox, counters, watcher)
      @mailbox = mailbox
      @counters = counters
      @watcher = watcher
    end

    # `last_threads` is nil except for the dump at exit.
    def dump(order, last_threads)
      number = order.fetch(:dump)
      dump = @counters.as_overhead(Float::INFINITY) { Dump.new(@mailbox.path(number.to_s), last_threads) }
      outcome = order.fetch(:forks) ? from_fork(dump, order) : from_here(dump, order)
      @counters.as_overhead { @mailbox.post_urgent("dumped", dump: number, is_buffered: dump.is_buffered, **outcome) }
    rescue StandardError, NoMemoryError => e
      @mailbox.post_urgent("dump_failed", dump: number, problem: Faults.describe(e))
    end

    private

    def from_fork(dump, order)
      forked = ForkedDump.new(dump, @counters, low_priority: order.fetch(:low_priority)) do
        @watcher.forget
        Account.post(@mailbox, order.fetch(:dump))
      end
      outcome = @counters.as_overhead(FORKED_DUMP_OBJECTS) { forked.start { collect(order) } }
      remark_if_uncollected
      outcome
    end

    def from_here(dump, order)
      @watcher.finish
      started = Core.now
      counters = nil
      @counters.as_overhead(Float::INFINITY) do
        dump.send_from_here(may_buffer: order.fetch(:may_buffer)) { collect(order).then { (counters = @counters.read)[:work] } }
      end
      remark_if_uncollected
      { pause_ms: Core.milliseconds_since(started), counters: counters }
    end

    def collect(order)
      @has_collected = order.fetch(:occasion) == "exit" ? Collector.collect_regardless : Collector.collect
      @counters.note_forced_collection if @has_collected
    end

    def remark_if_uncollected
      @counters.as_overhead { @mailbox.post("remark", text: UNCOLLECTED) } unless @has_collected
    end
  end
end
