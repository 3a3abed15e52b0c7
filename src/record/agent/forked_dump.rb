# frozen_string_literal: true

module HeapscopeAgent
  # The agent's threads, which `Thread.list` does not show.
  class OwnThread < Thread; end

  # Dumps from a copy of the process, so that the process itself stands still only for a collection and a fork.
  class ForkedDump
    # Raised while no child exists, so the dump can still be taken in the process.
    class Impossible < StandardError; end

    # Ruby's own methods, without what the application or the agent adds: fork hooks must not run.
    def self.original(owner, name)
      method = owner.method(name)
      method = method.super_method while method.source_location && method.super_method
      method
    end

    FORK = original(Process, Process.respond_to?(:_fork) ? :_fork : :fork)
    WAIT = original(Process, :wait)
    EXIT = original(Process, :exit!)
    TRAP = original(Signal, :trap)
    THREADS = original(Thread, :list)
    SIGNALS = (Signal.list.keys - %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM]).freeze
    # The parent copies each page that it writes to while the child lives. This allows for half of them.
    MEMORY_SHARE = 0.5
    POLL_SECONDS = 0.1
    # How many polls the fork, and then the wait for the first child, may take.
    PATIENCE = { forking: 20, waiting: 50 }.freeze

    def initialize(dump, sampler)
      @dump = dump
      @sampler = sampler
    end

    # Returns the counters after the collection.
    def start
      raise Impossible, "memory is too short for a fork" unless Memory.spare?(MEMORY_SHARE * Memory.resident.first.to_i)

      supervise(start_helper)
      raise "its fork hung, as one can while Ractors run" if @hung

      @counters or raise Impossible, "it cannot fork (#{@problem || 'no answer; is there a limit on processes?'})"
    end

    private

    def start_helper
      OwnThread.start { Thread.handle_interrupt(Object => :immediate) { collect_and_fork } }
    rescue ThreadError => e
      raise Impossible, "it cannot fork (#{e.message})"
    end

    # At a limit on processes Ruby's fork tries again for ever, and here the collector is off meanwhile.
    def supervise(helper)
      polls = Hash.new(0)
      until helper.join(POLL_SECONDS)
        next unless (polls[@phase] += 1) == PATIENCE[@phase]

        @phase == :forking ? helper.kill : @hung = Process.kill(:KILL, @first_child)
      end
    end

    def collect_and_fork
      # The longest turn, so that no other thread runs between the collection and the fork.
      Thread.current.priority = 3
      started = now
      GC.start
      without_collections { fork_child }
      @phase = :waiting
      @counters = { pause_ms: now - started }.merge(@sampler.after_forced_gc)
      Children.claim?(WAIT.call(@first_child))
    rescue Exception => e # rubocop:disable Lint/RescueException
      @problem = e.message
    end

    def without_collections
      was_disabled = GC.disable
      yield
    ensure
      GC.enable unless was_disabled
    end

    def fork_child
      threads = THREADS.call
      corrections = ThreadLines.of(threads)
      @phase = :forking
      @first_child = Children.adopt { FORK.call }
      in_child { @dump.send_from_child(corrections, threads, @sampler.work) } if @first_child.to_i.zero?
    end

    # The second fork leaves a process that is no child of the application.
    def in_child
      @handlers = SIGNALS.map { |name| TRAP.call(name, "IGNORE") }
      Process.setsid
      Process.setrlimit(:CORE, 0)
      worker = with_files_closed { FORK.call }
      return @dump.note_child(worker) if worker.to_i.positive?

      step_back
      yield
    ensure
      EXIT.call(0)
    end

    # Or a connection that the application closes would stay open, and its locks held. No buffer is flushed.
    def with_files_closed
      streams = [$stdout, $stderr]
      (File.directory?("/dev/fd") ? Dir.children("/dev/fd").map(&:to_i) : 0..1023).each { |number| close(number) }
      $stdout = $stderr = File.open(File::NULL, "w")
      yield
    ensure
      $stdout, $stderr = streams
    end

    # Ruby keeps its own descriptors, and never closes the first three.
    def close(number)
      io = IO.for_fd(number)
      number > 2 ? io.close : File.open(File::NULL, "r+") { |null| io.reopen(null) }
    rescue SystemCallError, ArgumentError, IOError
      nil
    end

    # The application comes first for the processor, and this first for the OOM killer.
    def step_back
      Process.setproctitle("heapscope: dump")
      Process.setpriority(Process::PRIO_PROCESS, 0, [Process.getpriority(Process::PRIO_PROCESS, 0), 10].max)
      File.write("/proc/self/oom_score_adj", "1000", mode: File::WRONLY)
    rescue SystemCallError
      nil
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC, :millisecond)
    end
  end
end
