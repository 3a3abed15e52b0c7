# frozen_string_literal: true

module HeapscopeAgent
  # Sees which lines make one holder grow. It reads the holder's gauge whenever a line, method or block of the watched code
  # begins or ends, and charges a rise to the line that the thread was in. A rise is taken back if the gauge falls again before
  # that method or block has ended, as it does for a flag that is set around a `yield`.
  #
  # The application's threads run `event`, so it takes no lock and rescues nothing: that would swallow their timeouts.
  class Tracker
    FILE = __FILE__
    MOST_SAMPLES = 40
    MOST_FRAMES = 150
    # An event takes about 2 microseconds, so a watch costs each piece of code at most 0.1 s, and each holder 0.4 s.
    EVENTS_PER_PIECE = 50_000
    EVENTS_PER_HOLDER = 200_000
    # A store that is taken back has cost a backtrace, which takes about as long as this many events.
    EVENTS_PER_BACKTRACE = 20
    # A frame takes this many places in a list of frames: its target, its line, and its `Rises` or nil.
    FRAME = 3

    # `writes` gives for each line of a statement that writes to the holder the line on which it begins.
    # `undone` has as its keys the lines of which a store was taken back.
    Target = Struct.new(:path, :writes, :events_left, :undone, :trace)
    # `unsettled` counts those of the `stores` whose method or block has not ended yet.
    Sample = Struct.new(:target, :line, :unit, :frames, :stores, :unsettled) do
      # The watch can end between a store and its undoing, so a line that has been undone before must prove its stores.
      def lasting_stores
        target.undone.key?(line) ? stores - unsettled : stores
      end

      def direct?
        target.writes.key?(line)
      end
    end

    # Without a `gauge`, each run of a line that writes is a store.
    def initialize(gauge)
      @gauge = gauge
      @level = gauge&.read
      @events_left = EVENTS_PER_HOLDER
      @targets = []
      @samples = []
      # For each fiber's id, the watched frames, innermost last.
      @frames = {}
      @missed = 0
    end

    attr_reader :targets, :samples, :missed

    def add(piece, writes)
      target = Target.new(piece.path, writes, EVENTS_PER_PIECE, {})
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
      spend(target, @gauge ? @gauge.cost : 1)
      return measure(target, trace) if @gauge

      sample(target, trace.lineno, 0) if trace.event == :line && target.writes[trace.lineno] == trace.lineno
    end

    def spend(target, events)
      target.events_left -= events
      @events_left -= events
    end

    def measure(target, trace)
      frames = (@frames[Threads.fiber_id] ||= [])
      # The frames of a target that has run out of events are never ended.
      frames.pop(FRAME) until frames.empty? || frames[-FRAME].events_left.positive?
      is_call = trace.event == :call || trace.event == :b_call
      read_gauge(frames, is_call)
      return frames.push(target, trace.lineno, nil) if is_call

      rises = frames.pop(FRAME).last
      trace.event == :line ? frames.push(target, trace.lineno, rises) : rises&.settle
    end

    def read_gauge(frames, is_call)
      before = @level
      change = (@level = @gauge.read) - before
      charge(frames, change, is_call) if change.positive?
      frames.last&.take_back(-change) { |sample| undo(sample) } if change.negative?
    end

    def charge(frames, amount, is_call)
      return @missed += 1 if frames.empty?

      target, line = frames.last(FRAME)
      (frames[-1] ||= Rises.new).add(sample(target, target.writes.fetch(line, line), is_call ? 1 : 0), amount)
    end

    def undo(sample)
      sample.stores -= 1
      sample.target.undone[sample.line] = true
      return if sample.stores.positive?

      @samples = @samples.reject { |it| it.equal?(sample) }
      spend(sample.target, EVENTS_PER_BACKTRACE)
    end

    # Many stores by one line in one unit of work are one sample.
    def sample(target, line, deeper)
      unit = Work.on(Thread.current)
      sample = @samples.last
      is_same = unit && sample && unit.equal?(sample.unit) && sample.line == line && sample.target.equal?(target)
      sample = new_sample(target, line, unit, deeper) unless is_same
      sample.stores += 1
      sample
    end

    def new_sample(target, line, unit, deeper)
      locations = Kernel.caller_locations(1, MOST_FRAMES).drop_while { |it| it.path == FILE }.drop(deeper)
      sample = Sample.new(target, line, unit, Code.frames(locations), 0, 0)
      @samples << sample
      stop if @samples.size >= MOST_SAMPLES
      sample
    end
  end
end
