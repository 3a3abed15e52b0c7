# frozen_string_literal: true

module HeapscopeAgent
  # Records one process, from a thread of its own. Nothing that goes wrong here reaches the application.
  class Recorder
    POLL_SECONDS = 0.1
    POLLS_PER_CHECKUP = 10

    # `on_abandoned` is called if heapscope ends first.
    def initialize(spool, forked:, may_fork:, &on_abandoned)
      @pid = Process.pid
      @mailbox = Mailbox.new(spool)
      @sampler = Sampler.new
      @watcher = Watcher.new(@mailbox, @sampler)
      @dumper = Dumper.new(@mailbox, @sampler, @watcher, may_fork: may_fork)
      @surges = Surges.new(@mailbox)
      @lock = Mutex.new
      @polls = 0
      @finished = false
      @on_abandoned = on_abandoned
      @mailbox.post(event: "start", ruby: RUBY_VERSION, parent: Process.ppid, forked: forked, title: Names.title)
      start_thread
    end

    # `error` is what ends the process, if anything. A helper that is about to be forgotten does not pay for a dump.
    def finish(error)
      return unless @pid == Process.pid

      shielded do
        Profiling.finish
        next if @mailbox.abandoned?

        note_ending(*Ending.by(error))
        @watcher.finish
        post_work
        dump("exit") if !Profiling.commanded? && (@mailbox.wanted? || HeapscopeAgent.outermost?)
      end
    ensure
      @finished = true
    end

    # Takes no lock, since a signal handler may call it.
    def note_ending(how, detail = nil)
      @mailbox.put("ending", how: how, detail: detail) if @pid == Process.pid
    rescue StandardError
      nil
    end

    def take_ending_back
      @mailbox.discard("ending") if @pid == Process.pid
    end

    # In a forked child, which has the hooks of its parent's watch.
    def drop_watch
      quietly { @watcher.drop }
    end

    def remark(text)
      shielded { @mailbox.post(event: "remark", text: text) }
    end

    private

    def start_thread
      thread = OwnThread.start { Thread.handle_interrupt(Object => :immediate) { run } }
      thread.name = "heapscope"
      thread.report_on_exception = false
      # Puma warns of threads started before it forks, unless they say this.
      thread.thread_variable_set(:fork_safe, true)
    end

    def run
      until @finished
        sleep POLL_SECONDS
        shielded { poll unless @finished }
        quietly { @sampler.off_the_clock { Deadlock.give_way } } if checkup?
      end
    end

    def checkup?
      (@polls % POLLS_PER_CHECKUP).zero?
    end

    def poll
      @polls += 1
      return abandon if checkup? && @sampler.off_the_clock { @mailbox.abandoned? }
      return dump("rss") if @sampler.off_the_clock(Surges::OWN_OBJECTS) { @surges.poll }
      return dump("request") if @mailbox.take_request

      @sampler.off_the_clock { sample }
      @watcher.poll
      @sampler.off_the_clock { Profiling.poll(@mailbox) }
    end

    def sample
      Frameworks.look
      Work.poll
      # Its collections would be in the profile.
      return if Profiling.commanded? || !@sampler.due?

      post_work
      @mailbox.post({ event: "sample", title: Names.title }.merge(@sampler.sample))
    end

    def post_work
      units = Work.take
      @mailbox.post(event: "work", units: units) if units.any?
    end

    def dump(occasion)
      @sampler.off_the_clock { post_work }
      @dumper.dump(occasion)
    end

    def abandon
      @finished = true
      Profiling.finish
      @watcher.drop
      @on_abandoned.call
      @mailbox.remove
    end

    def shielded(&block)
      quietly { @lock.synchronize(&block) }
    end

    # With `Thread.abort_on_exception` any exception would be raised in the main thread, and at exit it would change the exit code.
    def quietly
      yield
    rescue Exception # rubocop:disable Lint/RescueException
      nil
    end
  end
end
