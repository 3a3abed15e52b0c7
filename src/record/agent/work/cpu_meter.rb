# frozen_string_literal: true

module HeapscopeAgent
  # Estimates how many objects one unit of work allocates, from its thread's CPU time. `Work` gives each unit a meter,
  # and uses `IntervalMeter` where threads have no CPU time of their own.
  #
  # Ruby counts allocations only for the whole process. A thread that waits allocates nothing, so a unit that had 30% of
  # the process's CPU time while it ran is charged with 30% of the allocations.
  class CpuMeter
    # A unit with less CPU time cannot have touched much memory, so RSS is not read at its end.
    NOTABLE_MICROSECONDS = 4_000

    def initialize
      @all_cpu_at_start = all_cpu
      @own_microseconds = @objects = 0
      resume
    end

    attr_reader :objects

    # Starts counting, because the unit's fiber is running.
    def resume
      @own_cpu_at_resume = own_cpu
      @all_cpu_at_resume = all_cpu
      @allocated_at_resume = GC.stat(:total_allocated_objects)
    end

    # Stops counting, because the thread has switched to another fiber.
    def pause
      return unless @own_cpu_at_resume

      own = own_cpu - @own_cpu_at_resume
      @own_cpu_at_resume = nil
      @own_microseconds += own
      @objects += own * (GC.stat(:total_allocated_objects) - @allocated_at_resume) / [all_cpu - @all_cpu_at_resume, own, 1].max
    end

    # Stops counting, and returns the unit's share of the process's CPU time since it began, from 0 to 1.
    def finish
      pause
      @own_microseconds.fdiv([all_cpu - @all_cpu_at_start, @own_microseconds, 1].max)
    end

    def notable?
      @own_microseconds >= NOTABLE_MICROSECONDS
    end

    private

    def own_cpu
      Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :microsecond)
    end

    def all_cpu
      Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond)
    end
  end
end
