# frozen_string_literal: true

module HeapscopeAgent
  # Obeys the orders for watches, runs one watch at a time, and posts what it sees.
  class Watcher
    def initialize(mailbox, sampler)
      @mailbox = mailbox
      @sampler = sampler
      @watch = @next_survey = nil
    end

    # It begins once the hooks of the last watch are out.
    def survey(order)
      @watch&.stop
      @next_survey = order
    end

    def start(plan)
      return if !@watch || @watch.started?

      apart { @watch.start(plan) }
      @watch.stop unless @watch.started?
    ensure
      @mailbox.put("watching", {})
    end

    def watching?
      !@watch.nil? || !@next_survey.nil?
    end

    def poll
      attend if @watch
      begin_survey if @next_survey && !@watch
    end

    # Before the process ends, or dumps without a fork.
    def finish
      @watch&.stop
      attend(is_last: true) if @watch
    end

    # For when nobody listens: in a forked worker, or after heapscope has gone.
    def drop
      @watch&.stop
      Kernel.sleep(Recorder::POLL_SECONDS) until @watch.nil? || @watch.tidy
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
      apart do
        surveys = Survey.all(order.fetch(:holders))
        clues = surveys.map(&:clues)
        @watch = Watch.new(surveys.map(&:gauge))
      end
      @sampler.off_the_clock(Float::INFINITY) { @mailbox.put("clues", holders: clues) }
    end

    # Runs a search of the heap on a thread of its own. The collector takes whatever is left on a stack for a reference, so the
    # recorder's lasting thread would keep the objects alive that the search came across.
    def apart(&block)
      started = Core.now
      @sampler.off_the_clock(Float::INFINITY) do
        OwnThread.launch { Faults.contain(&block) }.join
        @mailbox.post("searched", milliseconds: Core.milliseconds_since(started))
      end
    end

    def attend(is_last: false)
      is_over = @sampler.off_the_clock { @watch.tidy }
      report(is_over || is_last) if @watch.started? && (is_over || is_last || @watch.report_due?)
      return unless is_over

      @watch.refresh_compiler unless is_last
      @watch = nil
    end

    def report(has_ended)
      @sampler.off_the_clock(Float::INFINITY) { @mailbox.post("watched", watch: @watch.report(has_ended)) }
    end
  end
end
