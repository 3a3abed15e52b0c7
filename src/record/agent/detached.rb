# frozen_string_literal: true

module HeapscopeAgent
  # Runs in a fresh fork: cuts its ties to the application, and forks again so as to be no child of it.
  module Detached
    SIGNALS = (Signal.list.keys - %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM]).freeze

    class << self
      # The block runs in the second fork, with the application's signal handlers, which are no longer installed.
      def run(dump, low_priority:)
        handlers = SIGNALS.map { |name| TRAP.call(name, "IGNORE") }
        Process.setsid
        Process.setrlimit(:CORE, 0)
        close_files
        # The pipe is open before the application can end, so heapscope knows that the dump is still coming.
        dump.connect
        return if QuietFork.call.positive?

        step_back(low_priority)
        yield handlers.grep_v(NilClass).grep_v(String)
      end

      private

      # Or a connection that the application closes would stay open, and its locks held. No buffer is flushed.
      def close_files
        (File.directory?("/dev/fd") ? Dir.glob("*", base: "/dev/fd").map(&:to_i) : 0..1023).each { |number| close(number) }
      end

      # Ruby keeps its own descriptors, and never closes the first three.
      def close(number)
        return File.for_fd(number).close if number > 2

        null = File.new(File::NULL, "r+")
        File.for_fd(number).reopen(null)
        null.close
      rescue SystemCallError, ArgumentError, IOError
        nil
      end

      # This process comes first for the OOM killer.
      def step_back(low_priority)
        Process.setproctitle("heapscope: dump")
        Process.setpriority(Process::PRIO_PROCESS, 0, [Process.getpriority(Process::PRIO_PROCESS, 0), 10].max) if low_priority
        File.binwrite("/proc/self/oom_score_adj", "1000", mode: File::WRONLY)
      rescue SystemCallError
        nil
      end
    end
  end
end
