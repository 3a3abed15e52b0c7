# frozen_string_literal: true

module HeapscopeAgent
  # Estimates how many objects one unit of work allocates under RUBY_MN_THREADS. Ruby's threads then share native
  # threads and have no CPU time of their own, so `Work` cannot use `CpuMeter`.
  #
  # The beginnings and ends of all units cut time into intervals. Only two things are certain of an interval: the unit
  # whose beginning opened it ran first, and the unit whose end closed it ran last. Each of those two is charged with
  # the least that was lately allocated in such an interval for its name, which is what it usually needs. All running
  # units share the rest equally.
  class IntervalMeter
    MOST_NAMES = 1_000
    # An interval is short by chance when another thread interrupts it. So the remembered least may grow again by this
    # factor with each run.
    RECOVERY = 4
    # After a unit with fewer allocations, RSS is not worth reading.
    NOTABLE_OBJECTS = 1_000

    class << self
      # `running` counts the units in progress. `objects_each` is the sum of one unit's equal shares over all intervals
      # so far.
      attr_accessor :running, :objects_each

      def reset
        @running = @objects_each = @allocated = 0
        @starter = nil
        @least = { first: {}, last: {} }
      end

      # Ends an interval and begins the next. `ender` is the meter of a unit that ends now, and `starter` that of one
      # that begins.
      def next_interval(ender: nil, starter: nil)
        before = @allocated
        all = (@allocated = GC.stat(:total_allocated_objects)) - before
        rest = all - charge(ender, :last, all, all)
        rest -= charge(@starter, :first, all, rest)
        @objects_each += rest / @running if @running.positive?
        @starter = starter
      end

      private

      # Charges a unit that ran `:first` or `:last` in an interval of `all` allocations, of which `left` are not charged
      # yet. Returns how many it has charged.
      def charge(meter, place, all, left)
        return 0 unless meter

        least = @least[place]
        least.clear if least.size > MOST_NAMES
        least[meter.name] = [(RECOVERY * least.fetch(meter.name, all)) + NOTABLE_OBJECTS, all].min
        [least[meter.name], left].min.tap { |objects| meter.objects += objects }
      end
    end

    attr_reader :name
    attr_accessor :objects

    def initialize(name)
      @name = name
      @objects = 0
      IntervalMeter.next_interval(starter: self)
      IntervalMeter.running += 1
      @objects_each_at_start = IntervalMeter.objects_each
      @allocated_at_start = GC.stat(:total_allocated_objects)
    end

    def resume; end

    def pause; end

    # Stops counting, and returns the unit's share of the process's allocations since it began, from 0 to 1.
    def finish
      IntervalMeter.next_interval(ender: self)
      IntervalMeter.running -= 1
      @objects += IntervalMeter.objects_each - @objects_each_at_start
      @objects.fdiv([GC.stat(:total_allocated_objects) - @allocated_at_start, @objects, 1].max)
    end

    def notable?
      @objects >= NOTABLE_OBJECTS
    end
  end
end
