# frozen_string_literal: true

module HeapscopeAgent
  # Measures one unit of work under RUBY_MN_THREADS, where Ruby's threads share native ones and have no CPU time of their own.
  #
  # The beginnings and ends of all units cut time into stretches. Only two things are certain of a stretch: a unit that began
  # it ran first, and one that ends it ran last. Each of those is charged with the least that was lately allocated in such a
  # stretch for its name, which is what it usually needs. All running units share the rest equally.
  class TurnMeter
    MOST_NAMES = 1_000
    # A stretch is short by chance when another thread interrupts it. The least may grow again by this factor with each run.
    RECOVERY = 4
    # Fewer allocations are not worth a read of RSS.
    NOTABLE_OBJECTS = 1_000

    class << self
      attr_accessor :running, :objects_each

      def reset
        @running = @objects_each = @allocated = 0
        @starter = nil
        @least = { first: {}, last: {} }
      end

      # Ends a stretch, and begins the next.
      def cut(ender: nil, starter: nil)
        before = @allocated
        all = (@allocated = GC.stat(:total_allocated_objects)) - before
        rest = all - charge(ender, :last, all, all)
        rest -= charge(@starter, :first, all, rest)
        @objects_each += rest / @running if @running.positive?
        @starter = starter
      end

      private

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
      TurnMeter.cut(starter: self)
      TurnMeter.running += 1
      @objects_each_at_start = TurnMeter.objects_each
      @allocated_at_start = GC.stat(:total_allocated_objects)
    end

    def resume; end

    def pause; end

    # Gives the unit's share of all that the process did since it began.
    def finish
      TurnMeter.cut(ender: self)
      TurnMeter.running -= 1
      @objects += TurnMeter.objects_each - @objects_each_at_start
      @objects.fdiv([GC.stat(:total_allocated_objects) - @allocated_at_start, @objects, 1].max)
    end

    def notable?
      @objects >= NOTABLE_OBJECTS
    end
  end
end
