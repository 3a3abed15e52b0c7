# frozen_string_literal: true

module HeapscopeAgent
  # Lends a profiler the signal that it samples with, such as SIGPROF, and restores the old setting afterwards. It
  # refuses if the application handles that signal itself. Each `ProfileRun` has one.
  class BorrowedSignal
    UNHANDLED = %w[DEFAULT SYSTEM_DEFAULT IGNORE].freeze

    # `answer_path` is where a fork may leave a file to say that the signal is free. It is nil in a process that has
    # only just started, which needs no such check.
    def initialize(answer_path)
      @answer_path = answer_path
      @name = nil
      @is_due = false
    end

    # Reserves the signal that the profiler needs, if any. Raises if the application has a handler for it.
    def take(profiler)
      name = profiler.signal or return
      if @answer_path.nil? || free_in_fork?(name)
        @handler = TRAP.call(name, "IGNORE")
        return @name = name if @handler.nil? || UNHANDLED.include?(@handler)

        TRAP.call(name, @handler)
      end
      raise "it handles SIG#{name} itself, which #{profiler.name} needs in this mode; try another --mode"
    end

    # Restores the signal's old setting. stackprof leaves it ignored, and child processes would inherit that. The short
    # sleep lets a signal arrive that is still on its way.
    def give_back
      name = @name or return
      @name = nil
      Kernel.sleep(0.01)
      TRAP.call(name, @handler)
    end

    # Whether `signal`, a name or a number as `trap` takes it, is the one that is borrowed.
    def is?(signal)
      @name && [@name, Signal.list[@name].to_s].include?(signal.to_s.delete_prefix("SIG"))
    end

    # Arranges for the block to run on the main thread, once `deliver` has sent the signal. A signal handler is the only
    # code that another thread can make the main thread run.
    def run_on_main_thread(&block)
      TRAP.call(@name, &block)
      @is_due = true
    end

    def deliver
      Process.kill(@name, Process.pid) if @is_due && @name
      @is_due = false
    end

    private

    # Whether the signal has no handler. Ruby reveals a handler only by replacing it, and cannot put back one that C
    # code installed. So a fork does the replacing, and leaves a file if it found none.
    def free_in_fork?(name)
      answer = "#{@answer_path}-#{name}"
      HiddenFork.new.run do |fork|
        fork.split { File.binwrite(answer, "") if UNHANDLED.include?(TRAP.call(name, "IGNORE")) }
      end
      File.exist?(answer)
    end
  end
end
