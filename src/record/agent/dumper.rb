# frozen_string_literal: true

module HeapscopeAgent
  # Takes the dumps of one process, from a fork if it can, and tells heapscope how each went.
  class Dumper
    # More than a dump from a fork allocates in the process.
    FORKED_DUMP_OBJECTS = 5_000
    # More than heapscope needs to compare dumps, which it does beside the application for `--watch`.
    READING_BYTES_PER_OBJECT = 200

    def initialize(mailbox, sampler, watcher, may_fork:)
      @mailbox = mailbox
      @sampler = sampler
      @watcher = watcher
      @may_fork = may_fork
      @dumps = 0
    end

    def dump(occasion)
      dump = Dump.new(@mailbox.path((@dumps += 1).to_s))
      @sampler.off_the_clock(Float::INFINITY) { dump.note_stacks }
      @sampler.off_the_clock { @mailbox.post(event: "dumping", dump: @dumps) }
      counters = from_fork(dump) || from_here(dump)
      @sampler.off_the_clock { post_counters(occasion, counters) }
    rescue StandardError, NoMemoryError => e
      @mailbox.post(event: "failure", dump: @dumps, problem: e.message.sub(/ [@-] .*/m, ""))
    end

    private

    def post_counters(occasion, counters)
      has_room = Memory.spare?(READING_BYTES_PER_OBJECT * GC.stat(:heap_live_slots))
      @mailbox.post({ event: "sample", occasion: occasion, dump: @dumps, title: Names.title, has_room: has_room }.merge(counters))
    end

    def from_fork(dump)
      @sampler.off_the_clock(FORKED_DUMP_OBJECTS) { ForkedDump.new(dump, @sampler) { @watcher.forget }.start } if @may_fork
    rescue ForkedDump::Impossible => e
      @mailbox.post(event: "remark", text: "#{e.message}, so it stands still for the whole of a dump")
      nil
    end

    def from_here(dump)
      @watcher.finish
      counters = nil
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)
      @sampler.off_the_clock(Float::INFINITY) { dump.send_from_here { (counters = @sampler.after_forced_gc)[:work] } }
      counters.merge(pause_ms: Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond) - started)
    ensure
      @sampler.forget_peak if dump.buffered
    end
  end
end
