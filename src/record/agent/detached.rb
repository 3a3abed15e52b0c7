# frozen_string_literal: true

module HeapscopeAgent
  # Runs in a fresh fork: cuts its ties to the application, forks again so as to be no child of it, and never returns.
  # The block gets the application's signal handlers, which are no longer installed.
  module Detached
    SIGNALS = (Signal.list.keys - %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM]).freeze

    class << self
      def run(dump)
        handlers = SIGNALS.map { |name| Original::TRAP.call(name, "IGNORE") }
        Process.setsid
        Process.setrlimit(:CORE, 0)
        worker = with_files_closed { Original::FORK.call }
        return dump.note_child(worker) if worker.to_i.positive?

        step_back
        yield handlers.compact.grep_v(String)
      ensure
        Original::EXIT.call(worker ? 0 : 1)
      end

      private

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
    end
  end
end
