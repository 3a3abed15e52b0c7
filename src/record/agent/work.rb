# frozen_string_literal: true

module HeapscopeAgent
  # Counts units of work: requests, jobs and tests. It keeps their names and totals, until the recorder takes them.
  #
  # The process's allocations and growth are charged to a unit by its share of the CPU time meanwhile, since a thread
  # that waits causes neither. The application's threads run this, so it takes no lock and rescues nothing:
  # a `rescue` here would swallow their timeouts.
  module Work
    MOST_NAMES = 200
    OTHERS = "(other)"
    # A shorter unit cannot have touched much memory, and is not worth a read of RSS.
    NOTABLE_MICROSECONDS = 4_000

    # `is_named` is false while a framework further in may know a better name. The rest are readings at its start.
    Unit = Struct.new(:kind, :name, :is_named, :own_cpu, :all_cpu, :objects, :level)
    # `step` is the one unit under which memory rose most.
    Totals = Struct.new(:kind, :name, :runs, :objects, :grew_bytes, :step)

    class << self
      # Is told with `entered` and `left` of each unit, on the unit's own thread.
      attr_writer :observer

      def reset
        @observer = nil
        # By id, so that no path to a thread leads through here.
        @running = {}
        @totals = {}
        @level = nil
      end

      def current(thread = Thread.current)
        @running[thread.__id__] unless @running.empty?
      end

      def running_count
        @running.size
      end

      def seen?
        !@level.nil?
      end

      def during(kind, name, is_named: true)
        unit = enter(kind, name, is_named: is_named)
        yield
      ensure
        leave(unit) if unit
      end

      # Returns nil inside another unit, which then stays the one that is charged.
      def enter(kind, name, is_named: true)
        outer = current
        return rename(outer, kind, name) if outer

        note_level unless @level
        unit = @running[Thread.current.__id__] = Unit.new(kind, name, is_named, own_cpu, all_cpu, GC.stat(:total_allocated_objects), @level)
        @observer&.entered(unit)
        unit
      end

      def leave(unit)
        return unless @running.delete(Thread.current.__id__)

        @observer&.left(unit)
        own = own_cpu - unit.own_cpu
        note_level if own >= NOTABLE_MICROSECONDS
        charge(totals_of(unit), unit, own.fdiv([all_cpu - unit.all_cpu, own, 1].max))
      end

      # So that growth between units is not charged to the next.
      def poll
        note_level if @level
      end

      # The totals since the last call.
      def take
        taken = @totals
        @totals = {}
        taken.values.map(&:to_h)
      end

      private

      def rename(unit, kind, name)
        return if unit.is_named || unit.kind != kind

        unit.name = name
        unit.is_named = true
        @observer&.entered(unit)
        nil
      end

      def totals_of(unit)
        name = @totals.size < MOST_NAMES || @totals.key?(unit.name) ? unit.name : OTHERS
        @totals[name] ||= Totals.new(unit.kind, name, 0, 0, 0)
      end

      def charge(totals, unit, share)
        rise = @level - unit.level
        totals.runs += 1
        totals.objects += (share * (GC.stat(:total_allocated_objects) - unit.objects)).round
        totals.grew_bytes += (share * rise).round
        return unless share * rise > (totals.step ? totals.step[:bytes] * totals.step[:percent] / 100 : 0)

        totals.step = { bytes: rise, percent: (100 * share).round, time_ms: Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond) }
      end

      # The most RSS seen, so that memory which comes and goes counts once.
      def note_level
        @level = [Memory.resident.first.to_i, @level.to_i].max
      end

      def own_cpu
        Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :microsecond)
      end

      def all_cpu
        Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :microsecond)
      end
    end

    reset
  end
end
