# frozen_string_literal: true

module HeapscopeAgent
  # Sees which lines make one holder grow. It reads the holder's gauge whenever a line, method or block of the watched code
  # begins or ends, and charges a rise to the line that the thread was in.
  #
  # The application's threads run `event`, so it takes no lock and rescues nothing: that would swallow their timeouts.
  class Tracker
    FILE = __FILE__
    MOST_SAMPLES = 40
    MOST_FRAMES = 150
    # An event takes about 2 microseconds, so a watch costs each piece of code at most 0.1 s, and each holder 0.4 s.
    EVENTS_PER_PIECE = 50_000
    EVENTS_PER_HOLDER = 200_000

    # `writes` gives for each line of a statement that writes to the holder the line on which it begins.
    Target = Struct.new(:path, :writes, :events_left, :trace)
    Sample = Struct.new(:target, :line, :unit, :frames, :stores)

    # Without a `gauge`, each run of a line that writes is a store.
    def initialize(gauge)
      @gauge = gauge
      @level = gauge&.read
      @events_left = EVENTS_PER_HOLDER
      @targets = []
      @samples = []
      # For each fiber's id, the target and the line of each watched frame, innermost last.
      @frames = {}
      @missed = 0
    end

    attr_reader :targets, :samples, :missed

    def add(piece, writes)
      target = Target.new(piece.path, writes, EVENTS_PER_PIECE)
      target.trace = NEW_TRACE_POINT.call(:line, :call, :return, :b_call, :b_return) { |it| event(target, it) if live?(target) }
      target.trace.enable(target: piece.compiled)
      @targets << target
    rescue ArgumentError
      # It has no such event.
      nil
    end

    def live?(target)
      target.events_left.positive? && @events_left.positive?
    end

    def stop
      @events_left = 0
    end

    def forget
      stop
      @gauge = @samples = @frames = nil
    end

    private

    def event(target, trace)
      cost = @gauge ? @gauge.cost : 1
      target.events_left -= cost
      @events_left -= cost
      return measure(target, trace) if @gauge

      sample(target, trace.lineno, 0) if trace.event == :line && target.writes[trace.lineno] == trace.lineno
    end

    def measure(target, trace)
      frames = (@frames[Threads.fiber_id] ||= [])
      # The frames of a target that has run out of events are never ended.
      frames.pop(2) until frames.empty? || frames[-2].events_left.positive?
      is_call = trace.event == :call || trace.event == :b_call
      before = @level
      charge(frames, is_call) if (@level = @gauge.read) > before
      frames.pop(2) unless is_call
      frames.push(target, trace.lineno) if is_call || trace.event == :line
    end

    def charge(frames, is_call)
      return @missed += 1 if frames.empty?

      target, line = frames.last(2)
      sample(target, target.writes.fetch(line, line), is_call ? 1 : 0)
    end

    # Many stores by one line in one unit of work are one sample.
    def sample(target, line, deeper)
      unit = Work.on(Thread.current)
      last = @samples.last
      return last.stores += 1 if unit && last && unit.equal?(last.unit) && last.line == line && last.target.equal?(target)

      locations = Kernel.caller_locations(1, MOST_FRAMES).drop_while { |it| it.path == FILE }.drop(deeper)
      @samples << Sample.new(target, line, unit, Code.frames(locations), 1)
      stop if @samples.size >= MOST_SAMPLES
    end
  end
end
