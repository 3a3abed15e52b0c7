# frozen_string_literal: true

module HeapscopeAgent
  # The agent's main loop in one process. On a thread of its own, it posts the counters that only Ruby knows, and
  # carries out the recorder's `Orders`. `lifecycle.rb` makes a session when the process boots, forks or is attached to,
  # and calls `finish` at its exit.
  class Session
    # The time between polls. Each poll wakes a thread with cold caches, and ten a second cost a Rails worker 2% of its
    # CPU time. So polls are that frequent only for the first `YOUNG_SECONDS`, and while the session is `busy?`.
    POLL_SECONDS = 0.1
    CALM_POLL_SECONDS = 0.5
    YOUNG_SECONDS = 20
    POLLS_PER_CHECKUP = 10
    # At exit, the process waits up to ten seconds for each of the recorder's answers. They usually take a few
    # milliseconds.
    EXIT_POLL_SECONDS = 0.002
    EXIT_POLLS = 5_000

    # `origin` is `:boot`, `:fork` or `:attach`. `sampler` is the result of `Allocations.start`, or nil if no sampler
    # was asked for. `on_abandoned` is called if the recorder ends before the process does.
    def initialize(spool, origin:, sampler:, &on_abandoned)
      @pid = Process.pid
      @mailbox = Mailbox.new(spool).tap { |mailbox| Faults.report_to(mailbox) }
      @counters = Counters.new
      @watcher = Watcher.new(@mailbox, @counters)
      @surges = Surges.new(@mailbox)
      @orders = Orders.new(@mailbox, @counters, @watcher, @surges)
      @lock = Mutex.new
      @is_finished = false
      @on_abandoned = on_abandoned
      @status = StatusReporter.new(@mailbox, origin, sampler, @counters.work)
      OwnThread.launch { run }
    end

    # Reports the end of the process, and waits for a last dump if the recorder wants one. `error` is the exception that
    # is ending the process, or nil. `is_last_block` says that no other `at_exit` block will run.
    def finish(error, is_last_block:)
      return if @pid != Process.pid || @is_finished

      Faults.contain { @orders.last_threads = @counters.as_overhead(Float::INFINITY) { LastThreads.new(may_kill: is_last_block) } }
      with_lock do
        Profiling.finish
        next if @is_finished || !@status.known?

        @status.abandoned? ? @status.note_outlived(@orders.directory) : report_end(error)
      end
    ensure
      @is_finished = true
    end

    # Reports an end that skips `at_exit`, or takes that back if `ending` is nil.
    def note_ending(ending)
      @status.note_ending(ending) if @pid == Process.pid
    end

    # Whether the recorder is still there. If it is not, the session ends now.
    def still_wanted?
      with_lock { abandon if !@is_finished && @counters.as_overhead { @status.abandoned? } }
      !@is_finished
    end

    # Removes the TracePoints that a forked child has inherited from its parent's watch.
    def drop_watch
      @watcher.drop
    end

    # Has the recorder show a warning to the user.
    def remark(text)
      @mailbox.post("remark", text: text)
    end

    private

    def run
      calm_from = Core.now + YOUNG_SECONDS
      (1..).each do |polls|
        Kernel.sleep(Core.now < calm_from || busy? ? POLL_SECONDS : CALM_POLL_SECONDS)
        check_up if (polls % POLLS_PER_CHECKUP).zero?
        with_lock { poll unless @is_finished }
        break if @is_finished
      end
    end

    def check_up
      Faults.contain { @counters.as_overhead { Deadlock.let_ruby_detect } }
      still_wanted?
    end

    def busy?
      @surges.rising? || @watcher.watching? || Profiling.running?
    end

    def poll
      return @counters.as_overhead { @status.report_start } unless @status.known?

      @counters.as_overhead { @surges.poll }
      @counters.as_overhead(Surges::OWN_OBJECTS) { @surges.post_rise } if @surges.due?
      @orders.obey_all
      @counters.as_overhead { sample }
      @watcher.poll
      @counters.as_overhead { Profiling.poll }
    end

    def sample
      return if Profiling.commanded? || !@counters.due?

      Frameworks.hook_loaded
      Work.post(@mailbox)
      @mailbox.post_urgent("sample", counters: @counters.read)
    end

    def report_end(error)
      note_ending(Ending.by(error))
      @watcher.finish
      offer_last_dump unless Profiling.commanded?
    end

    # Tells the recorder that the process is exiting, and obeys orders until it may leave. The recorder orders a dump if
    # there is enough memory for one.
    #
    # A short-lived helper process, which the recorder has not adopted and will not keep, exits without waiting.
    def offer_last_dump
      @orders.obey_all
      return unless @orders.is_adopted || HeapscopeAgent.outermost?

      @mailbox.post_urgent("exiting", counters: @counters.read)
      polls = 0
      until @orders.may_leave || (polls += 1) > EXIT_POLLS || @counters.as_overhead { @status.abandoned? }
        @orders.obey_all ? polls = 0 : Kernel.sleep(EXIT_POLL_SECONDS)
      end
    end

    # Ends the session because the recorder has gone.
    def abandon
      @is_finished = true
      Profiling.finish
      @watcher.drop
      @on_abandoned.call
      @status.leave(@orders.directory)
    end

    # Runs the block under the session's lock, and keeps its exceptions from the application.
    def with_lock(&block)
      Faults.contain { @lock.synchronize(&block) }
    end
  end
end
