# frozen_string_literal: true

module HeapscopeAgent
  # Decides when to read the collector's counters. The gaps grow with the age of the process, so
  # that a run of seconds has a chart and a run of weeks a small log.
  class Sampler
    GAP_SECONDS = (0.1..60).freeze
    GAP_SHARE_OF_AGE = 0.005
    # Only a full collection tells live objects from old garbage, and Ruby may go for days without one.
    FULL_GC_SHARE_OF_AGE = 0.12
    FULL_GC_MIN_SECONDS = 0.25
    # So these collections take at most 2% of the time.
    FULL_GC_SPACING = 50
    IDLE_OBJECTS = 500
    # More than taking and posting a sample allocates.
    OWN_OBJECTS = 400

    def initialize
      @born = @sampled = @collected = now
      @majors = GC.stat(:major_gc_count)
      @full_gc_seconds = 0
      @knows_peak = true
      @paused_at = nil
      @forced = @own_objects = @work_when_collected = 0
    end

    def due?
      now - @sampled >= ((now - @born) * GAP_SHARE_OF_AGE).clamp(GAP_SECONDS)
    end

    def sample
      @collected = now if GC.stat(:major_gc_count) != @majors
      collect if full_gc_due?
      counters
    end

    # The counters after a collection that the agent caused.
    def after_forced_gc
      @forced += 1
      @work_when_collected = work
      @collected = now
      counters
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

    # For when the agent itself has raised it.
    def forget_peak
      @knows_peak = false
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    def counters
      @sampled = now
      stat = GC.stat
      @majors = stat[:major_gc_count]
      latest = GC.latest_gc_info
      stat.delete(:heap_marked_slots) if latest[:state] == :marking
      own = { work: work, forced_gc_count: @forced, gc_by: latest[:gc_by], major_by: latest[:major_by] }
      { time_ms: Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond) }.merge(memory, own, stat)
    end

    def memory
      rss, peak, anonymous, swap = Memory.resident
      { rss_bytes: rss, peak_rss_bytes: (peak if @knows_peak), mapped_bytes: anonymous && (rss - anonymous), swap_bytes: swap,
        loaded_files: $LOADED_FEATURES.size }
    end

    # Generations in which nothing happened would make a leak look as if it had stopped.
    def full_gc_due?
      return false if work - @work_when_collected < IDLE_OBJECTS

      now - @collected >= [(now - @born) * FULL_GC_SHARE_OF_AGE, FULL_GC_MIN_SECONDS, @full_gc_seconds * FULL_GC_SPACING].max
    end

    # Not while the application has turned the collector off.
    def collect
      return if GC.disable

      GC.enable
      started = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
      Dump.collect
      @full_gc_seconds = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - started
      after_forced_gc
    end
  end
end
