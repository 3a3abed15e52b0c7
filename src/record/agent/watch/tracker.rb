# frozen_string_literal: true

module HeapscopeAgent
  # Finds out which lines make one holder grow. A `Watch` has one for each holder.
  #
  # It sets TracePoints on the chosen methods and blocks. At each line, call and return in them it reads the holder's
  # size, and charges any growth to the line that the thread was just in. If the holder shrinks again before that method
  # or block ends, as with a flag that is set around a `yield`, the store is taken back; see `PendingStores`.
  #
  # The application's threads run `event`. So it takes no lock, and it rescues nothing, which would swallow their
  # timeouts.
  class Tracker
    # A thread with this file in its backtrace is inside a hook.
    FILE = __FILE__
    MOST_SAMPLES = 40
    MOST_FRAMES = 150
    # The budgets of TracePoint events. One event takes about 2 microseconds, so a watch costs at most 0.1 s for each
    # piece of code and 0.4 s for each holder.
    EVENTS_PER_PIECE = 50_000
    EVENTS_PER_HOLDER = 200_000
    # A store that is taken back has cost a backtrace, which takes about as long as this many events.
    EVENTS_PER_BACKTRACE = 20
    # The calls in progress are kept in a flat Array, with this many elements for each: its `Target`, its current line,
    # and its `PendingStores` or nil.
    FRAME = 3

    # One watched method or block. `writes` maps each line of a statement that writes to the holder to the statement's
    # first line. The keys of `undone` are the lines on which a store has been taken back. `trace` is the TracePoint.
    Target = Struct.new(:path, :writes, :events_left, :undone, :trace)
    # The stores that one line made during one unit of work, with the backtrace of the first. `unsettled` counts those
    # `stores` whose method or block has not ended yet.
    Sample = Struct.new(:target, :line, :unit, :frames, :stores, :unsettled) do
      # The stores to report. The watch can end between a store and its undoing. So on a line whose stores have been
      # undone before, only the settled ones count.
      def lasting_stores
        target.undone.key?(line) ? stores - unsettled : stores
      end

      # Whether the line's own text writes to the holder. Otherwise something that it calls may have done so.
      def direct?
        target.writes.key?(line)
      end
    end

    # If `size_reader` is nil, every run of a line that writes to the holder counts as a store.
    def initialize(size_reader)
      @size_reader = size_reader
      @size = size_reader&.read
      @events_left = EVENTS_PER_HOLDER
      @targets = []
      @samples = []
      # The calls in progress in watched code, for each fiber's id, innermost last. See `FRAME`.
      @frames = {}
      @missed = 0
    end

    # `missed` counts how often the holder grew outside the watched code.
    attr_reader :targets, :samples, :missed

    # Starts to watch a `Code::Piece`. `writes` is as in `Target`.
    def add(piece, writes)
      target = Target.new(piece.path, writes, EVENTS_PER_PIECE, {})
      target.trace = NEW_TRACE_POINT.call(:line, :call, :return, :b_call, :b_return) { |it| event(target, it) if live?(target) }
      target.trace.enable(target: piece.compiled)
      @targets << target
    rescue ArgumentError
      # The piece has none of these events, so there is nothing to watch in it.
      nil
    end

    # Whether the target still has budget left. Its hook does nothing after that, until `Watch` removes it.
    def live?(target)
      target.events_left.positive? && @events_left.positive?
    end

    def stop
      @events_left = 0
    end

    def forget
      stop
      @size_reader = @samples = @frames = nil
    end

    private

    def event(target, trace)
      spend(target, @size_reader ? @size_reader.cost : 1)
      return measure(target, trace) if @size_reader

      sample(target, trace.lineno, 0) if trace.event == :line && target.writes[trace.lineno] == trace.lineno
    end

    def spend(target, events)
      target.events_left -= events
      @events_left -= events
    end

    def measure(target, trace)
      frames = (@frames[Threads.fiber_id] ||= [])
      # A target that has run out of events no longer sees its returns, so its frames are dropped here.
      frames.pop(FRAME) until frames.empty? || frames[-FRAME].events_left.positive?
      is_call = trace.event == :call || trace.event == :b_call
      read_size(frames, is_call)
      return frames.push(target, trace.lineno, nil) if is_call

      pending = frames.pop(FRAME).last
      trace.event == :line ? frames.push(target, trace.lineno, pending) : pending&.settle
    end

    def read_size(frames, is_call)
      before = @size
      change = (@size = @size_reader.read) - before
      charge(frames, change, is_call) if change.positive?
      frames.last&.take_back(-change) { |sample| undo(sample) } if change.negative?
    end

    # Counts a store on the line of the innermost watched call. At a call event the backtrace already has the new
    # method's frame, which is left out.
    def charge(frames, amount, is_call)
      return @missed += 1 if frames.empty?

      target, line = frames.last(FRAME)
      (frames[-1] ||= PendingStores.new).add(sample(target, target.writes.fetch(line, line), is_call ? 1 : 0), amount)
    end

    def undo(sample)
      sample.stores -= 1
      sample.target.undone[sample.line] = true
      return if sample.stores.positive?

      @samples = @samples.reject { |it| it.equal?(sample) }
      spend(sample.target, EVENTS_PER_BACKTRACE)
    end

    # Counts one store, and returns its sample. Stores that one line makes in a row during one unit of work share a
    # sample, and so cost one backtrace. `deeper` is how many innermost frames to leave out of that.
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
