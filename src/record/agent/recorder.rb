# frozen_string_literal: true

module HeapscopeAgent
  # Records one process, from a thread of its own. Nothing that goes wrong here reaches the application.
  class Recorder
    POLL_SECONDS = 0.1
    POLLS_PER_CHECKUP = 10
    # More than a dump from a fork allocates in the process.
    FORKED_DUMP_OBJECTS = 5_000

    # `on_abandoned` is called if heapscope ends first.
    def initialize(spool, forked:, may_fork:, &on_abandoned)
      @pid = Process.pid
      @mailbox = Mailbox.new(spool)
      @sampler = Sampler.new
      @lock = Mutex.new
      @may_fork = may_fork
      @dumps = @polls = 0
      @finished = false
      @on_abandoned = on_abandoned
      @mailbox.post(event: "start", ruby: RUBY_VERSION, parent: Process.ppid, forked: forked, title: title)
      start_thread
    end

    # `error` is what ends the process, if anything. A helper that is about to be forgotten does not pay for a dump.
    def finish(error)
      return unless @pid == Process.pid

      shielded do
        next if @mailbox.abandoned?

        note_ending(*Ending.by(error))
        dump("exit") if @mailbox.wanted? || HeapscopeAgent.outermost?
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
      return dump("request") if @mailbox.take_request

      @sampler.off_the_clock { @mailbox.post({ event: "sample", title: title }.merge(@sampler.sample)) } if @sampler.due?
    end

    def abandon
      @finished = true
      @on_abandoned.call
      @mailbox.remove
    end

    def dump(occasion)
      dump = Dump.new(@mailbox.path((@dumps += 1).to_s))
      @sampler.off_the_clock { @mailbox.post(event: "dumping", dump: @dumps) }
      counters = from_fork(dump) || from_here(dump)
      @sampler.off_the_clock { @mailbox.post({ event: "sample", occasion: occasion, dump: @dumps, title: title }.merge(counters)) }
    rescue StandardError, NoMemoryError => e
      @mailbox.post(event: "failure", dump: @dumps, problem: e.message.sub(/ [@-] .*/m, ""))
    end

    def from_fork(dump)
      @sampler.off_the_clock(FORKED_DUMP_OBJECTS) { ForkedDump.new(dump, @sampler).start } if @may_fork
    rescue ForkedDump::Impossible => e
      @mailbox.post(event: "remark", text: "#{e.message}, so it stands still for the whole of a dump")
      nil
    end

    def from_here(dump)
      counters = nil
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)
      @sampler.off_the_clock(Float::INFINITY) { dump.send_from_here { (counters = @sampler.after_forced_gc)[:work] } }
      counters.merge(pause_ms: Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond) - started)
    ensure
      @sampler.forget_peak if dump.buffered
    end

    def title
      $PROGRAM_NAME.to_s[0, 200]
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
