# frozen_string_literal: true

module HeapscopeAgent
  # Cuts a dump's fork off from the application, so that it can take its time to write. `ForkedDump` calls it in the
  # fork.
  #
  # The fork ignores signals, gets its own session, and closes the application's files. Then it forks again and ends, so
  # the process that writes is no child of the application.
  module Detached
    # Every signal that Ruby lets a program trap.
    SIGNALS = (Signal.list.keys - %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM]).freeze

    class << self
      # Runs the block in the second fork, and returns at once in the first. The block gets the application's signal
      # handlers. They are no longer installed, so the dump must list them as roots or they would look like garbage.
      def run(dump, low_priority:)
        handlers = SIGNALS.map { |name| TRAP.call(name, "IGNORE") }
        Process.setsid
        Process.setrlimit(:CORE, 0)
        close_files
        # The pipe is opened before this first fork ends, and so before the application can. That tells the recorder
        # that the dump is still coming.
        dump.connect
        return if QuietFork.call.positive?

        yield_to_application(low_priority)
        yield handlers.grep_v(NilClass).grep_v(String)
      end

      private

      # Closes every inherited descriptor, without flushing any buffer. Otherwise a connection that the application
      # closes would stay open, and its file locks would stay held, until the dump is done.
      def close_files
        (File.directory?("/dev/fd") ? Dir.glob("*", base: "/dev/fd").map(&:to_i) : 0..1023).each { |number| close(number) }
      end

      # Ruby never closes the first three descriptors, so those are pointed at /dev/null. It refuses to touch the
      # descriptors that it uses itself, which stay open.
      def close(number)
        return File.for_fd(number).close if number > 2

        null = File.new(File::NULL, "r+")
        File.for_fd(number).reopen(null)
        null.close
      rescue SystemCallError, ArgumentError, IOError
        nil
      end

      # Sets the title by which `ps` and the recorder know this process, and makes it the OOM killer's first choice.
      # With `low_priority` it also lets the application have the processor first.
      def yield_to_application(low_priority)
        Process.setproctitle("heapscope: dump")
        Process.setpriority(Process::PRIO_PROCESS, 0, [Process.getpriority(Process::PRIO_PROCESS, 0), 10].max) if low_priority
        File.binwrite("/proc/self/oom_score_adj", "1000", mode: File::WRONLY)
      rescue SystemCallError
        nil
      end
    end
  end
end
