# frozen_string_literal: true

module HeapscopeAgent
  # Measures one unit of work by its thread's CPU time. Ruby counts allocations only for the whole process, so the unit gets
  # as large a share of them as it had of the CPU time meanwhile: a thread that waits allocates nothing.
  class CpuMeter
    # A shorter unit cannot have touched much memory, and is not worth a read of RSS.
    NOTABLE_MICROSECONDS = 4_000

    def initialize
      @all_cpu_at_start = all_cpu
      @own_microseconds = @objects = 0
      resume
    end

    attr_reader :objects

    # The unit's fiber has its thread.
    def resume
      @own_cpu_at_resume = own_cpu
      @all_cpu_at_resume = all_cpu
      @allocated_at_resume = GC.stat(:total_allocated_objects)
    end

    # Another fiber has the thread.
    def pause
      return unless @own_cpu_at_resume

      own = own_cpu - @own_cpu_at_resume
      @own_cpu_at_resume = nil
      @own_microseconds += own
      @objects += own * (GC.stat(:total_allocated_objects) - @allocated_at_resume) / [all_cpu - @all_cpu_at_resume, own, 1].max
    end

    # Gives the unit's share of all that the process did since it began.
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
