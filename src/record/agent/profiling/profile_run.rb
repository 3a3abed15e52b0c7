# frozen_string_literal: true

module HeapscopeAgent
  # Runs a profiler for one `ProfileOrder`. `Profiling` owns it, and `Work` tells it when units of work begin and end.
  #
  # It profiles in one of two ways. A server mostly waits, so in wall mode it is profiled by unit: a request or job that
  # begins while the profiler is free becomes its `@owner` until it ends. `--only` works the same way. Any other program
  # is profiled throughout.
  class ProfileRun
    attr_reader :signal

    # `commanded` is true under `heapscope profile -- COMMAND`, where the process has only just started.
    def initialize(order, commanded:)
      @order = ProfileOrder.new(order)
      @signal = BorrowedSignal.new(commanded ? nil : @order.path("signal-is-free"))
      @lock = SignalSafeLock.new
      @profiler = @problem = @owner = @is_over = @is_by_unit = @is_shared = nil
    end

    # Loads and starts the profiler. It does nothing if that has been done, or if the application cannot load one yet.
    def start
      exclusively { load_profiler unless @profiler || @is_over }
    end

    # Writes what has been sampled, and ends the profile when its time is up. The agent's thread calls it. Returns false
    # once the profile is over.
    def poll
      start unless @profiler
      @is_over = true if @order.over?(@profiler)
      @signal.deliver unless @is_over
      @is_over ? finish : @order.write
      !@is_over
    end

    # Stops the profiler and writes the outcome. `problem` is given if the profile ends early, and says why.
    def finish(problem = nil)
      exclusively do
        @problem ||= problem
        @is_over = true
        Work.observer = @owner = nil
        @profiler&.stop
        collect if @profiler
      end
      @signal.give_back
      @order.close(profiler: @profiler&.name, problem: @problem, units: (@units if @is_by_unit))
    end

    # Discards the profile in a forked child. stackprof has stopped there by itself, but still has the parent's samples.
    def drop
      @is_over = true
      Work.observer = nil
      @profiler.take if @profiler&.adds_up?
      @signal.give_back
    end

    # `suspend` and `resume` surround a fork, for a profiler that a child must not inherit while it runs.
    def suspend
      exclusively { @profiler&.suspend }
    end

    def resume
      exclusively { @profiler&.resume }
    end

    # `Work` calls this when a unit begins, and again when the unit gets a better name.
    def entered(unit)
      exclusively do
        next if @is_over || unit.equal?(@owner)

        switch_to_units if @order.mode == "wall" && Thread.current != Thread.main
        @is_shared = true
        @order.note(unit)
        follow(unit) if @is_by_unit && !@owner && @order.wants?(unit)
      end
    end

    # `Work` calls this when a unit ends.
    def left(unit)
      return unless unit.equal?(@owner)

      exclusively do
        next if @is_over

        @profiler.stop
        @owner = nil
        collect if @order.only || !@profiler.adds_up?
      end
    end

    private

    # Runs the block under the lock. An error in it ends the profile, and never reaches the application.
    def exclusively(&block)
      @lock.hold(&block)&.then do |error|
        @problem ||= Faults.describe(error)
        @is_over = true
      end
    end

    def load_profiler
      @profiler = Profilers.load(@order.mode, @order.interval) or return
      raise "it has Ractors, which profilers can crash" if HAS_RACTORS && Ractor.count > 1

      @signal.take(@profiler)
      @units = 0
      @is_by_unit = @order.only || (@order.mode == "wall" && PeakRss.started?)
      Work.observer = self
      @is_by_unit ? @order.count_time_from(Core.now) : start_throughout
    end

    # In wall mode stackprof samples only the thread that started it, so it has to be started on the main thread.
    def start_throughout
      return start_now if Thread.current == Thread.main || !(@profiler.follows_thread? && @profiler.adds_up?)

      @signal.run_on_main_thread { exclusively { start_now } }
    end

    def start_now
      @profiler.start(nil) unless @is_over || @is_by_unit
      @order.count_time_from(Core.now)
    end

    # Switches to profiling by unit, because a unit has begun off the main thread and so this is a server. The samples
    # so far show only its boot and its waiting, and are dropped.
    #
    # An old stackprof would go on sampling only the main thread in wall mode, so with that the profile changes to cpu
    # mode.
    def switch_to_units
      return if @is_by_unit && @profiler.follows_thread?

      @profiler.tap(&:stop).take
      return @is_by_unit = true if @profiler.follows_thread?

      @signal.give_back
      @owner = nil
      @order.mode = "cpu"
      load_profiler
    end

    # Profiles this unit until it ends.
    def follow(unit)
      @owner = unit
      @units += 1
      @is_shared = Work.running_count > 1
      @profiler.start(Thread.current)
    end

    # Hands the samples to the order. They are marked as shared if they may include other units that ran at the same
    # time.
    def collect
      @order.add(@profiler.take, is_shared: @is_shared && !@profiler.follows_thread?)
    end
  end
end
