# frozen_string_literal: true

module HeapscopeAgent
  # Records one process, from a thread of its own. Nothing that goes wrong here reaches the application.
  class Recorder
    POLL_SECONDS = 0.1

    attr_reader :thread

    # `on_abandoned` is called if heapscope ends first.
    def initialize(spool, forked, &on_abandoned)
      @pid = Process.pid
      @mailbox = Mailbox.new(spool)
      @sampler = Sampler.new
      @lock = Mutex.new
      @dumps = 0
      @finished = false
      @on_abandoned = on_abandoned
      @mailbox.post(event: "start", ruby: RUBY_VERSION, parent: Process.ppid, forked: forked, title: title)
      @thread = start_thread
    end

    # Asks for the last word, since a helper process that is about to be forgotten should not pay for a dump.
    def finish
      return unless @pid == Process.pid

      shielded do
        next if @mailbox.abandoned?

        File.exist?(@mailbox.path("wanted")) || HeapscopeAgent.outermost? ? dump("exit") : @mailbox.post(event: "exit")
      end
    ensure
      @finished = true
    end

    private

    def start_thread
      thread = Thread.new { Thread.handle_interrupt(Object => :immediate) { run } }
      thread.name = "heapscope"
      thread.report_on_exception = false
      # Puma warns of threads started before it forks, unless they say this.
      thread.thread_variable_set(:fork_safe, true)
      thread
    end

    def run
      until @finished
        sleep POLL_SECONDS
        shielded { poll unless @finished }
      end
    end

    def poll
      requested = @mailbox.take_request
      return unless requested || @sampler.due?
      return abandon if @mailbox.abandoned?
      return dump("request") if requested

      @sampler.off_the_clock { @mailbox.post({ event: "sample", title: title }.merge(@sampler.sample)) }
    end

    def abandon
      @finished = true
      @on_abandoned.call
      @mailbox.remove
    end

    def dump(occasion)
      files = ["#{@dumps += 1}.json", "#{@dumps}.names"]
      raise Errno::ENOSPC unless @mailbox.room?

      counters = write(*files.map { |name| @mailbox.path(name) })
      @mailbox.post({ event: "dump", occasion: occasion, dump: @dumps, title: title }.merge(counters))
      files = []
    rescue StandardError, NoMemoryError => e
      @mailbox.discard(*files)
      @mailbox.post(event: "failure", occasion: occasion, problem: e.message.sub(/ [@-] .*/m, ""))
    ensure
      @mailbox.discard(*files)
    end

    def write(dump_path, names_path)
      counters = nil
      started = Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)
      @sampler.off_the_clock(Float::INFINITY) do
        Dump.write(dump_path) { counters = @sampler.after_forced_gc }
        Dump.surviving_the_size_limit { Names.write(names_path, counters[:compact_count], counters[:work]) }
      end
      counters.merge(pause_ms: Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond) - started)
    end

    def title
      $PROGRAM_NAME.to_s[0, 200]
    end

    # With `Thread.abort_on_exception` any exception would be raised in the main thread, and at exit it would change the exit code.
    def shielded(&block)
      @lock.synchronize(&block)
    rescue Exception # rubocop:disable Lint/RescueException
      nil
    end
  end
end
