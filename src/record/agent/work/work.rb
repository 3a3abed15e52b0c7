# frozen_string_literal: true

module HeapscopeAgent
  # Follows the units of work: the requests, jobs and tests that the application runs. `Frameworks` says when each
  # begins and ends. A meter estimates its allocations, and `Totals` adds those up until they are posted. A unit belongs
  # to a fiber, since some servers run many requests on one thread.
  #
  # The application's threads run this code. So it takes no lock, and it rescues nothing, which would swallow their
  # timeouts.
  module Work
    # Beyond this many running units, the oldest is forgotten. A fiber that is dropped while it waits never ends its
    # unit.
    MOST_RUNNING = 20_000

    # One request, job or test.
    #
    # - `is_named` is false while an inner framework may know a better name, as Rails does for a request of Puma's.
    # - `starting_peak` is `PeakRss.bytes` when the unit began, and `began` is `Core.now` then.
    # - `number` is the sampler's number for the unit, or for the innermost `Allocations::InnerRun` in it.
    Unit = Struct.new(:kind, :name, :is_named, :starting_peak, :meter, :began, :number)

    class << self
      # The `ProfileRun`, if there is one. Its `entered` and `left` are called for each unit, on the unit's own thread.
      attr_writer :observer
      # The process's `JobMarks`.
      attr_writer :marks

      def reset
        @observer = @marks = nil
        PeakRss.reset
        @by_fiber = {}
        @by_thread = {}
        @totals = Totals.new
        @is_on = true
        IntervalMeter.reset
      end

      # Stops counting units until the next `reset`. They still run as usual.
      def stop
        @is_on = false
        @switches&.disable
        @observer = @marks = @switches = nil
      end

      # The unit that this thread is running now, or nil.
      def on(thread)
        @by_thread[Threads.id(thread)] unless @by_thread.empty?
      end

      def running_count
        @by_fiber.size
      end

      # Runs the block as one unit.
      def during(kind, name, is_named: true)
        unit = enter(kind, name, is_named: is_named)
        yield
      ensure
        leave(unit) if unit
      end

      # Begins a unit. The result is to be passed to `leave`, unless it is nil.
      #
      # Inside another unit, no new one is counted. The outer one may take the better name, or else the sampler alone
      # follows the inner run.
      def enter(kind, name, is_named: true)
        return unless @is_on

        outer = @by_fiber[Threads.fiber_id]
        return begin_unit(kind, name, is_named) unless outer
        return rename(outer, name) if !outer.is_named && outer.kind == kind

        Allocations::InnerRun.start(outer, name) if Allocations.running?
      end

      def leave(unit)
        return unless @by_fiber.key?(Threads.fiber_id)
        return unit.finish if unit.is_a?(Allocations::InnerRun)

        end_unit(unit)
      end

      def post(mailbox)
        units = @totals.take
        mailbox.post("work", units: units) if units.any?
      end

      private

      def begin_unit(kind, name, is_named)
        starting_peak = PeakRss.bytes
        share_thread if @by_thread.key?(Threads.id)
        @by_fiber.shift if @by_fiber.size >= MOST_RUNNING
        unit = Unit.new(kind, name, is_named, starting_peak, nil, Core.now, Allocations.begin_run(name))
        # A mark is a file, and writing it lets other threads run. So it is made before the meter starts, and removed after.
        @marks&.add(unit)
        unit.meter = Threads::SHARE_NATIVE_THREADS ? IntervalMeter.new(name) : CpuMeter.new
        @by_fiber[Threads.fiber_id] = @by_thread[Threads.id] = unit
        Allocations.work = unit
        @observer&.entered(unit)
        unit
      end

      def end_unit(unit)
        @by_fiber.delete(Threads.fiber_id)
        @by_thread.delete(Threads.id)
        Allocations.work = nil
        Allocations.end_run(unit.number)
        @observer&.left(unit)
        share = unit.meter.finish
        @marks&.remove(unit)
        PeakRss.note(Rss.bytes.to_i) if unit.meter.notable?
        @totals.add(unit, PeakRss.rise_during(unit), share)
      end

      # Handles two units that overlap on one thread. From now on, a unit is charged only while its own fiber runs. A
      # TracePoint for fiber switches rewrites no instructions, so it does not slow other code.
      def share_thread
        @by_thread[Threads.id].meter.pause
        @switches ||= NEW_TRACE_POINT.call(:fiber_switch) { switch }.tap(&:enable) # rubocop:disable Naming/MemoizedInstanceVariableName
      end

      def switch
        @by_thread.delete(Threads.id)&.meter&.pause
        unit = @by_fiber[Threads.fiber_id]
        Allocations.work = unit
        (@by_thread[Threads.id] = unit).meter.resume if unit
      end

      # Gives a unit the better name that an inner framework has for it.
      def rename(unit, name)
        unit.name = name
        Allocations.work = unit
        unit.is_named = true
        @marks&.remove(unit)
        @marks&.add(unit)
        @observer&.entered(unit)
        nil
      end
    end

    @switches = nil
    reset
  end
end
