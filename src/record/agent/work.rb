# frozen_string_literal: true

module HeapscopeAgent
  # Counts units of work: requests, jobs and tests. It keeps their names and totals, until the recorder posts them.
  # A unit belongs to a fiber, since some servers run many requests on one thread.
  #
  # The application's threads run this, so it takes no lock and rescues nothing: a `rescue` here would swallow their timeouts.
  module Work
    MOST_NAMES = 200
    # A fiber that is dropped while it waits never ends its unit.
    MOST_RUNNING = 20_000
    OTHERS = "(other)"

    # `is_named` is false while a framework further in may know a better name. `level` is that of RSS at its start.
    Unit = Struct.new(:kind, :name, :is_named, :level, :meter)
    # `step` is the one unit under which memory rose most.
    Totals = Struct.new(:kind, :name, :runs, :objects, :grew_bytes, :step)

    class << self
      # Is told with `entered` and `left` of each unit, on the unit's own thread.
      attr_writer :observer
      # The process's `JobMarks`.
      attr_writer :marks

      def reset
        @observer = @marks = @level = nil
        @by_fiber = {}
        @by_thread = {}
        @totals = {}
        @posted = {}
        TurnMeter.reset
      end

      # The unit whose fiber has this thread now.
      def on(thread)
        @by_thread[Threads.id(thread)] unless @by_thread.empty?
      end

      def running_count
        @by_fiber.size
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
        outer = @by_fiber[Threads.fiber_id]
        return rename(outer, kind, name) if outer

        note_first_level(Resident.bytes.to_i) unless @level
        share_thread if @by_thread.key?(Threads.id)
        @by_fiber.shift if @by_fiber.size >= MOST_RUNNING
        unit = Unit.new(kind, name, is_named, @level, Threads::SHARE_NATIVE_ONES ? TurnMeter.new(name) : CpuMeter.new)
        @by_fiber[Threads.fiber_id] = @by_thread[Threads.id] = unit
        @marks&.add(unit)
        @observer&.entered(unit)
        unit
      end

      def leave(unit)
        return unless @by_fiber.delete(Threads.fiber_id)

        @by_thread.delete(Threads.id)
        @marks&.remove(unit)
        @observer&.left(unit)
        share = unit.meter.finish
        note_level(Resident.bytes.to_i) if unit.meter.notable?
        charge(totals_of(unit), unit, share)
      end

      # The level is the most RSS seen, so that memory which comes and goes counts once.
      def note_level(rss)
        @level = [rss, @level].max if @level
      end

      def rise_during(unit)
        @level - unit.level
      end

      # Posts the totals since the last call. A thread can lose its turn while it adds to them, so those that were posted
      # last time are looked at once more.
      def post(mailbox)
        tables = [@posted, @posted = @totals]
        @totals = {}
        units = tables.flat_map(&:values).filter_map { |totals| take(totals) if totals.runs.positive? }
        mailbox.post("work", units: units) if units.any?
      end

      private

      # Reading RSS lets other threads run, and one of them may have set the level since.
      def note_first_level(rss)
        @level = rss if @level.nil?
      end

      def take(totals)
        taken = totals.to_h
        %i[runs objects grew_bytes].each { |count| totals[count] -= taken[count] }
        totals.step = nil
        taken
      end

      # Two units overlap on one thread. From now on a unit is charged only while its fiber runs. The event changes no instruction.
      def share_thread
        @by_thread[Threads.id].meter.pause
        @switches ||= NEW_TRACE_POINT.call(:fiber_switch) { switch }.tap(&:enable) # rubocop:disable Naming/MemoizedInstanceVariableName
      end

      def switch
        @by_thread.delete(Threads.id)&.meter&.pause
        unit = @by_fiber[Threads.fiber_id] or return
        (@by_thread[Threads.id] = unit).meter.resume
      end

      def rename(unit, kind, name)
        return if unit.is_named || unit.kind != kind

        unit.name = name
        unit.is_named = true
        @marks&.remove(unit)
        @marks&.add(unit)
        @observer&.entered(unit)
        nil
      end

      def totals_of(unit)
        name = @totals.size < MOST_NAMES || @totals.key?(unit.name) ? unit.name : OTHERS
        @totals[name] || add(Totals.new(unit.kind, name, 0, 0, 0))
      end

      # Allocating can start a collection, after which another thread may have been first.
      def add(totals)
        @totals[totals.name] ||= totals
      end

      def charge(totals, unit, share)
        rise = rise_during(unit)
        totals.runs += 1
        totals.objects += unit.meter.objects
        totals.grew_bytes += (share * rise).round
        return unless share * rise > (totals.step ? totals.step[:bytes] * totals.step[:percent] / 100 : 0)

        totals.step = { bytes: rise, percent: (100 * share).round, time_ms: Core.unix_ms }
      end
    end

    @switches = nil
    reset
  end
end
