# frozen_string_literal: true

module HeapscopeAgent
  # Takes the orders for watches from the mailbox, runs one watch at a time, and posts what it sees.
  class Watcher
    def initialize(mailbox, sampler)
      @mailbox = mailbox
      @sampler = sampler
      @watch = nil
    end

    def poll
      @watch&.stop if @mailbox.order?("survey")
      attend if @watch
      @sampler.off_the_clock(Float::INFINITY) { survey } if !@watch && @mailbox.order?("survey")
    rescue StandardError => e
      @watch&.stop
      @mailbox.post(event: "remark", text: "a watch failed: #{e.message[0, 200]}")
    end

    # Before the process ends, or dumps without a fork.
    def finish
      @watch&.stop
      attend(is_last: true) if @watch
    end

    # For when nobody listens: in a forked worker, or after heapscope has gone.
    def drop
      @watch&.stop
      sleep Recorder::POLL_SECONDS until @watch.nil? || @watch.tidy
      @watch = nil
    end

    def forget
      @watch&.forget
    end

    private

    def survey
      @watch = Watch.new(@mailbox.take_order("survey"))
      @mailbox.put("clues", @watch.clues)
    end

    def attend(is_last: false)
      @sampler.off_the_clock(Float::INFINITY) { @watch.start(@mailbox.take_order("plan")) } if !is_last && @mailbox.order?("plan")
      is_over = @sampler.off_the_clock { @watch.tidy }
      report(is_over || is_last) if @watch.started? && (is_over || is_last || @watch.report_due?)
      return unless is_over

      @watch.refresh_compiler unless is_last
      @watch = nil
    end

    def report(has_ended)
      @sampler.off_the_clock(Float::INFINITY) { @mailbox.post(event: "watch", watch: @watch.report(has_ended)) }
    end
  end
end
