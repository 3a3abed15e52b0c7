# frozen_string_literal: true

module HeapscopeAgent
  # Reads the collector's counters, and keeps the clock of the application's work. The gaps between samples grow with the age
  # of the process, so that a run of seconds has a chart and a run of weeks a small log.
  class Sampler
    GAP_SECONDS = (0.1..60).freeze
    GAP_SHARE_OF_AGE = 0.01
    # More than taking and posting a sample allocates.
    OWN_OBJECTS = 500
    JIT_STATISTICS = (RubyVM::YJIT.method(:runtime_stats) if defined?(RubyVM::YJIT.runtime_stats) && RUBY_VERSION >= "3.2")

    def initialize
      @born = @sampled = Core.now
      @paused_at = nil
      @forced = @own_objects = 0
    end

    def due?
      Core.now - @sampled >= ((Core.now - @born) * GAP_SHARE_OF_AGE).clamp(GAP_SECONDS)
    end

    def note_forced_collection
      @forced += 1
    end

    # What is allocated in the block is not the application's work, up to `most`: its threads run too.
    def off_the_clock(most = OWN_OBJECTS)
      @paused_at = before = GC.stat(:total_allocated_objects)
      yield
    ensure
      @paused_at = nil
      @own_objects += [GC.stat(:total_allocated_objects) - before, most].min
    end

    def work
      (@paused_at || GC.stat(:total_allocated_objects)) - @own_objects
    end

    # The recorder adds the process's memory, which it reads from outside.
    def counters
      @sampled = Core.now
      stat = GC.stat
      latest = GC.latest_gc_info
      stat.delete(:heap_marked_slots) if latest[:state] == :marking
      { time_ms: Core.unix_ms, title: Names.title, loaded_files: $LOADED_FEATURES.size, work: work, forced_gc_count: @forced,
        is_in_job: Work.on(Thread.main)&.kind == "job", gc_by: latest[:gc_by], major_by: latest[:major_by],
        jit_bytes: jit_bytes, stat: stat }
    end

    private

    # YJIT's machine code, and from Ruby 3.3 what it knows of that code. It has no figures while it is off.
    def jit_bytes
      JIT_STATISTICS&.call&.slice(:code_region_size, :yjit_alloc_size)&.values&.sum
    end
  end
end
