# frozen_string_literal: true

module HeapscopeAgent
  # One watch: for a short while, it samples which lines store into a few growing holders, with a `Tracker` for each.
  # `Watcher` makes it after the `survey` order, and starts it when `record/watcher.rs` has sent the plan of lines.
  #
  # It changes no object and keeps none alive. Each of its TracePoints targets one method or block, so other code is not
  # slowed.
  class Watch
    # If no plan arrives within this time, the watch is dropped.
    PLAN_SECONDS = 60
    REPORT_SECONDS = 2
    # At most this many methods and blocks are watched for each holder.
    MOST_PIECES = 16
    # A thread that is inside a hook has the hook's frame among this many innermost ones.
    HOOK_FRAMES = 200

    # There is a `SizeReader`, or nil, for each holder.
    def initialize(size_readers)
      @size_readers = size_readers
      @trackers = []
      @id = @samples_reported = nil
      @ends = Core.now + PLAN_SECONDS
    end

    # Sets the TracePoints. `plan` is the recorder's `watch` order.
    def start(plan)
      holders = plan.fetch(:holders).map { |lines| lines.map { |line| line.fetch_values(:path, :first, :last) } }
      pieces = Code.pieces_in(holders.flatten(1).map(&:first))
      holders.zip(@size_readers) { |lines, size_reader| track(size_reader, lines, pieces) }
      @began = Core.now
      @reported = @began - REPORT_SECONDS
      @ends = @began + (plan.fetch(:milliseconds) / 1000.0)
      @id = plan.fetch(:id)
    end

    def started?
      !@id.nil?
    end

    def stop
      @ends = Core.now
      @trackers.each(&:stop)
    end

    # Removes the TracePoints that have used up their time or their events, and says whether the watch is over.
    def remove_spent_hooks
      stop if Core.now >= @ends
      spent = @trackers.flat_map { |tracker| tracker.targets.select { |it| it.trace.enabled? && !tracker.live?(it) } }
      unhook(spent) if spent.any?
      (started? || Core.now >= @ends) && @trackers.flat_map(&:targets).none? { |it| it.trace.enabled? }
    end

    # Makes YJIT compile afresh. It invalidates its code when a TracePoint is set but frees none, and would keep falling
    # back to the interpreter in the methods that had one.
    def refresh_compiler
      RubyVM::YJIT.code_gc if @trackers.any? { |it| it.targets.any? } && defined?(RubyVM::YJIT.code_gc) && RubyVM::YJIT.enabled?
    end

    def report_due?
      started? && Core.now - @reported >= REPORT_SECONDS && @trackers.sum { |it| it.samples.size } != @samples_reported
    end

    # All that the watch has seen so far, as the fields of `Watch` in `recording/watches.rs`.
    def report(has_ended)
      @reported = Core.now
      @samples_reported = @trackers.sum { |it| it.samples.size }
      holders = @trackers.map { |it| { pieces: it.targets.size, missed: it.missed, samples: samples_of(it) } }
      { id: @id, has_ended: has_ended, milliseconds: Core.milliseconds_since(@began), holders: holders }
    end

    # Drops the samples. A dump's fork calls this, so that the dump does not show them as growth.
    def forget
      @trackers.each(&:forget)
      @size_readers = nil
    end

    private

    # Adds the tracker for one holder. Each of `lines` is a path, a line, and the last line of the statement if that
    # writes to the holder, or else 0. The likeliest come first.
    #
    # A piece inside another chosen piece is skipped, since a TracePoint covers the blocks within its target.
    def track(size_reader, lines, pieces)
      wanted = lines.filter_map { |path, first, last| Code.piece_at(pieces.fetch(path, []), first, last.positive?) }
      wanted = wanted.uniq(&:compiled).first(MOST_PIECES)
      outermost = wanted.reject { |piece| wanted.any? { |other| other.covers?(piece) && !piece.covers?(other) } }
      @trackers << Tracker.new(size_reader)
      outermost.each { |piece| @trackers.last.add(piece, writes_in(piece, lines)) }
    end

    # Maps each line of a writing statement in the piece's file to the statement's first line.
    def writes_in(piece, lines)
      lines.select { |path, *| path == piece.path }.sort.flat_map { |_, first, last| (first..last).map { |line| [line, first] } }.to_h
    end

    # Disables the TracePoints, unless a thread is inside a hook, in which case a later call tries again. Before 3.1.3,
    # Ruby uses freed memory if a hook is removed while a thread is in it.
    def unhook(targets)
      is_own_thread = OwnThread === Thread.current # rubocop:disable Style/CaseEquality
      Thread.current.priority = 3 if is_own_thread
      is_inside = Thread.list.any? { |thread| Threads.locations(thread, HOOK_FRAMES).any? { |it| it.path == Tracker::FILE } }
      targets.each { |target| target.trace.disable } unless is_inside
    ensure
      Thread.current.priority = 0 if is_own_thread
    end

    # The samples to report. Those with the same line, unit of work and backtrace are merged.
    def samples_of(tracker)
      lasting = tracker.samples.dup.select { |it| it.lasting_stores.positive? }
      alike = lasting.group_by { |it| [it.target.path, it.line, it.unit&.name, it.frames] }
      alike.map do |(path, line, work), samples|
        { stores: samples.sum(&:lasting_stores), samples: samples.size, work: work, is_direct: samples[0].direct?,
          file: path, line: line, backtrace: Code.places(samples[0].frames) }
      end
    end
  end
end
