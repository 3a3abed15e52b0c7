# frozen_string_literal: true

module HeapscopeAgent
  # Carries out the two orders of a watch, and posts what the watch sees. `Orders` and `Session` call it.
  #
  # The `survey` order names some growing holders. A `HolderLookup` finds each, and the answer is the file `clues`. The
  # `watch` order then names the lines to watch, and starts the `Watch`. Only one watch runs at a time.
  class Watcher
    def initialize(mailbox, counters)
      @mailbox = mailbox
      @counters = counters
      @watch = @next_survey = nil
    end

    # Stops any running watch, and queues the order. `poll` carries it out once that watch's TracePoints are removed.
    def survey(order)
      @watch&.stop
      @next_survey = order
    end

    # Carries out the `watch` order. The file `watching` tells the planner that it was taken, even if it failed.
    def start(plan)
      return if !@watch || @watch.started?

      search_on_own_thread { @watch.start(plan) }
      @watch.stop unless @watch.started?
    ensure
      @mailbox.put("watching", {})
    end

    def watching?
      !@watch.nil? || !@next_survey.nil?
    end

    def poll
      check_watch if @watch
      begin_survey if @next_survey && !@watch
    end

    # Stops the watch and posts its last report. It is called before the process ends, or dumps without a fork.
    def finish
      @watch&.stop
      check_watch(is_last: true) if @watch
    end

    # Stops the watch without a report, because nobody would read it: in a forked worker, or after the recorder has
    # gone.
    def drop
      @watch&.stop
      Kernel.sleep(Session::POLL_SECONDS) until @watch.nil? || @watch.remove_spent_hooks
      @watch = nil
    end

    def forget
      @watch&.forget
    end

    private

    def begin_survey
      order = @next_survey
      @next_survey = nil
      clues = []
      search_on_own_thread do
        lookups = HolderLookup.all(order.fetch(:holders))
        clues = lookups.map(&:clues)
        @watch = Watch.new(lookups.map(&:size_reader))
      end
      @counters.as_overhead(Float::INFINITY) { @mailbox.put("clues", holders: clues) }
    end

    # Runs a search of the heap on a new thread, and waits for it. The collector treats anything that is left on a
    # machine stack as a reference. So the agent's long-lived thread would keep alive the objects that a search came
    # across.
    def search_on_own_thread(&block)
      started = Core.now
      @counters.as_overhead(Float::INFINITY) do
        OwnThread.launch { Faults.contain(&block) }.join
        @mailbox.post("searched", milliseconds: Core.milliseconds_since(started))
      end
    end

    # Reports on the watch if that is due, and drops it once it is over.
    def check_watch(is_last: false)
      is_over = @counters.as_overhead { @watch.remove_spent_hooks }
      report(is_over || is_last) if @watch.started? && (is_over || is_last || @watch.report_due?)
      return unless is_over

      @watch.refresh_compiler unless is_last
      @watch = nil
    end

    def report(has_ended)
      @counters.as_overhead(Float::INFINITY) { @mailbox.post("watched", watch: @watch.report(has_ended)) }
    end
  end
end
