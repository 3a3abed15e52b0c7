# frozen_string_literal: true

module HeapscopeAgent
  # Samples who writes to some holders, for a short while. `record/watcher.rs` gives the orders: a survey, then a plan.
  # It changes no object and keeps none alive, and its TracePoints each have one method or block as their target.
  class Watch
    # A survey that no plan follows is forgotten after this time.
    PLAN_SECONDS = 60
    REPORT_SECONDS = 2
    MOST_PIECES = 16
    # More than a thread has above the first frame of a hook.
    HOOK_FRAMES = 200

    # There is a gauge, or nil, for each holder.
    def initialize(gauges)
      @gauges = gauges
      @trackers = []
      @id = @samples_reported = nil
      @ends = Core.now + PLAN_SECONDS
    end

    def start(plan)
      holders = plan.fetch(:holders).map { |lines| lines.map { |line| line.fetch_values(:path, :first, :last) } }
      pieces = Code.pieces_in(holders.flatten(1).map(&:first))
      holders.zip(@gauges) { |lines, gauge| track(gauge, lines, pieces) }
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

    # Takes out the hooks that have had their time, and says whether the watch is over.
    def tidy
      stop if Core.now >= @ends
      spent = @trackers.flat_map { |tracker| tracker.targets.select { |it| it.trace.enabled? && !tracker.live?(it) } }
      unhook(spent) if spent.any?
      (started? || Core.now >= @ends) && @trackers.flat_map(&:targets).none? { |it| it.trace.enabled? }
    end

    # YJIT gives up its code when a hook is set, but frees none, and would keep leaving the methods that had one.
    def refresh_compiler
      RubyVM::YJIT.code_gc if @trackers.any? { |it| it.targets.any? } && defined?(RubyVM::YJIT.code_gc) && RubyVM::YJIT.enabled?
    end

    def report_due?
      started? && Core.now - @reported >= REPORT_SECONDS && @trackers.sum { |it| it.samples.size } != @samples_reported
    end

    def report(has_ended)
      @reported = Core.now
      @samples_reported = @trackers.sum { |it| it.samples.size }
      holders = @trackers.map { |it| { pieces: it.targets.size, missed: it.missed, samples: samples_of(it) } }
      { id: @id, has_ended: has_ended, milliseconds: Core.milliseconds_since(@began), holders: holders }
    end

    # In the fork that dumps, so that what the watch has gathered is not taken for growth.
    def forget
      @trackers.each(&:forget)
      @gauges = nil
    end

    private

    # `lines` are the likeliest first, each with the last line of its statement if that writes, and else 0.
    def track(gauge, lines, pieces)
      wanted = lines.filter_map { |path, first, last| Code.piece_at(pieces.fetch(path, []), first, last.positive?) }
      wanted = wanted.uniq(&:compiled).first(MOST_PIECES)
      outermost = wanted.reject { |piece| wanted.any? { |other| other.covers?(piece) && !piece.covers?(other) } }
      @trackers << Tracker.new(gauge)
      outermost.each { |piece| @trackers.last.add(piece, writes_in(piece, lines)) }
    end

    def writes_in(piece, lines)
      lines.select { |path, *| path == piece.path }.sort.flat_map { |_, first, last| (first..last).map { |line| [line, first] } }.to_h
    end

    # Before 3.1.3, Ruby uses freed memory if a hook goes while a thread is in it. So this waits until none is.
    def unhook(targets)
      is_own_thread = OwnThread === Thread.current # rubocop:disable Style/CaseEquality
      Thread.current.priority = 3 if is_own_thread
      is_inside = Thread.list.any? { |thread| Threads.locations(thread, HOOK_FRAMES).any? { |it| it.path == Tracker::FILE } }
      targets.each { |target| target.trace.disable } unless is_inside
    ensure
      Thread.current.priority = 0 if is_own_thread
    end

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
