# frozen_string_literal: true

module HeapscopeAgent
  # Samples who writes to some holders, for a short while. `record/watcher.rs` gives the orders: a survey, then a plan.
  # It changes no object, and its TracePoints each have one method or block as their target.
  class Watch
    # A survey that no plan follows must not keep its objects alive.
    PLAN_SECONDS = 60
    REPORT_SECONDS = 2
    MOST_PIECES = 16

    def initialize(order)
      @surveys = Survey.all(order)
      @trackers = []
      @ends = now + PLAN_SECONDS
    end

    def clues
      { holders: @surveys.map(&:clues) }
    end

    def start(plan)
      (_, @id, seconds), *rest = plan
      pieces = Code.pieces_in(rest.select { |kind, *| kind == "line" }.map(&:last))
      @trackers = rest.slice_before { |kind, *| kind == "holder" }.zip(@surveys).map { |(_, *lines), it| track(it, lines, pieces) }
      @began = now
      @reported = @began - REPORT_SECONDS
      @ends = @began + (seconds.to_i / 1000.0)
    end

    def started?
      !@id.nil?
    end

    def stop
      @ends = now
      @trackers.each(&:stop)
    end

    # Takes out the hooks that have had their time, and says whether the watch is over.
    def tidy
      stop if now >= @ends
      spent = @trackers.flat_map { |tracker| tracker.targets.select { |it| it.trace.enabled? && !tracker.live?(it) } }
      unhook(spent) if spent.any?
      (started? || now >= @ends) && @trackers.flat_map(&:targets).none? { |it| it.trace.enabled? }
    end

    # YJIT gives up its code when a hook is set, but frees none, and would keep leaving the methods that had one.
    def refresh_compiler
      RubyVM::YJIT.code_gc if @trackers.any? { |it| it.targets.any? } && defined?(RubyVM::YJIT.code_gc) && RubyVM::YJIT.enabled?
    end

    def report_due?
      started? && now - @reported >= REPORT_SECONDS && @trackers.sum { |it| it.samples.size } != @samples_reported
    end

    def report(has_ended)
      @reported = now
      @samples_reported = @trackers.sum { |it| it.samples.size }
      holders = @trackers.map { |it| { pieces: it.targets.size, missed: it.missed, samples: samples_of(it) } }
      { id: @id.to_i, has_ended: has_ended, milliseconds: (1000 * (now - @began)).round, holders: holders }
    end

    # In the fork that dumps, so that no path leads through the watch.
    def forget
      (@trackers + [self]).each { |part| part.instance_variables.each { |name| part.instance_variable_set(name, nil) } }
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end

    # `lines` are the likeliest first, each with the last line of its statement if that writes, and else 0.
    def track(survey, lines, pieces)
      lines = lines.map { |_, first, last, path| [path, first.to_i, last.to_i] }
      wanted = lines.filter_map { |path, first, last| Code.piece_at(pieces.fetch(path, []), first, last.positive?) }
      wanted = wanted.uniq(&:compiled).first(MOST_PIECES)
      outermost = wanted.reject { |piece| wanted.any? { |other| other.covers?(piece) && !piece.covers?(other) } }
      Tracker.new(survey.gauge).tap { |tracker| outermost.each { |piece| tracker.add(piece, writes_in(piece, lines)) } }
    end

    def writes_in(piece, lines)
      lines.select { |path, *| path == piece.path }.sort.flat_map { |_, first, last| (first..last).map { |line| [line, first] } }.to_h
    end

    # Before 3.1.3, Ruby uses freed memory if a hook goes while a thread is in it. So this waits until none is.
    def unhook(targets)
      Thread.current.priority = 3
      is_inside = Thread.list.any? { |thread| thread.backtrace_locations&.any? { |it| it.path == Tracker::FILE } }
      targets.each { |target| target.trace.disable } unless is_inside
    ensure
      Thread.current.priority = 0
    end

    def samples_of(tracker)
      alike = tracker.samples.dup.group_by { |it| [it.target.path, it.line, it.unit&.name, it.locations.map(&:lineno)] }
      alike.map do |(path, line, work), samples|
        { stores: samples.sum(&:stores), samples: samples.size, work: work, is_direct: samples[0].target.writes.key?(line),
          file: path, line: line, backtrace: Code.places(samples[0].locations) }
      end
    end
  end
end
