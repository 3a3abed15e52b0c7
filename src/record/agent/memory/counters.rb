# frozen_string_literal: true

module HeapscopeAgent
  # Reads the counters that `Session` posts for the log of memory: `GC.stat`, and the application's work.
  #
  # Work is the number of objects that the application has allocated. The recorder uses it as a clock that stops while
  # the application is idle. So the agent's own allocations must not count, and its code runs inside `as_overhead`.
  class Counters
    # The gap between two readings is a share of the process's age, within these bounds. So a run of seconds still has a
    # chart, and a run of weeks has a small log.
    GAP_SECONDS = (0.1..60).freeze
    GAP_SHARE_OF_AGE = 0.01
    # An upper bound on the objects that reading and posting the counters allocates.
    OWN_OBJECTS = 500
    JIT_STATISTICS = (RubyVM::YJIT.method(:runtime_stats) if defined?(RubyVM::YJIT.runtime_stats) && RUBY_VERSION >= "3.2")

    def initialize
      @started = @last_read = Core.now
      @paused_at = nil
      @forced = @own_objects = 0
    end

    def due?
      Core.now - @last_read >= ((Core.now - @started) * GAP_SHARE_OF_AGE).clamp(GAP_SECONDS)
    end

    def note_forced_collection
      @forced += 1
    end

    # Runs the block, and leaves up to `most` of the objects that are allocated meanwhile out of the application's work.
    # The limit is needed because the application's threads can run, and allocate, during the block.
    def as_overhead(most = OWN_OBJECTS)
      @paused_at = before = GC.stat(:total_allocated_objects)
      yield
    ensure
      @paused_at = nil
      @own_objects += [GC.stat(:total_allocated_objects) - before, most].min
    end

    # How many objects the application has allocated. Inside `as_overhead` it is the number from when that began.
    def work
      (@paused_at || GC.stat(:total_allocated_objects)) - @own_objects
    end

    # The fields of `Counters` in `record/protocol.rs`. The recorder adds the process's memory, which it reads from
    # outside.
    def read
      @last_read = Core.now
      stat = GC.stat
      latest = GC.latest_gc_info
      stat.delete(:heap_marked_slots) if latest[:state] == :marking
      { time_ms: Core.unix_ms, title: Names.title, loaded_files: $LOADED_FEATURES.size, work: work, forced_gc_count: @forced,
        is_in_job: Work.on(Thread.main)&.kind == "job", gc_by: latest[:gc_by], major_by: latest[:major_by],
        jit_bytes: jit_bytes, stat: stat }
    end

    private

    # The size of YJIT's machine code, and from Ruby 3.3 on of its metadata too. It is nil while YJIT is off.
    def jit_bytes
      JIT_STATISTICS&.call&.slice(:code_region_size, :yjit_alloc_size)&.values&.sum
    end
  end
end
