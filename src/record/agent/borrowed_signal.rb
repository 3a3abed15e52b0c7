# frozen_string_literal: true

module HeapscopeAgent
  # The signal that a profiler needs, taken only if the program does not handle it.
  class BorrowedSignal
    UNHANDLED = %w[DEFAULT SYSTEM_DEFAULT IGNORE].freeze

    # `answer_path` is where a fork may leave a file. It is nil for a process that has only just started.
    def initialize(answer_path)
      @answer_path = answer_path
      @name = nil
      @is_due = false
    end

    def take(profiler)
      name = profiler.signal or return
      if @answer_path.nil? || free_in_fork?(name)
        @handler = TRAP.call(name, "IGNORE")
        return @name = name if @handler.nil? || UNHANDLED.include?(@handler)

        TRAP.call(name, @handler)
      end
      raise "it handles SIG#{name} itself, which #{profiler.name} needs in this mode; try another --mode"
    end

    # stackprof leaves the signal ignored, and children would inherit that. One may still be on its way.
    def give_back
      name = @name or return
      @name = nil
      Kernel.sleep(0.01)
      TRAP.call(name, @handler)
    end

    def is?(signal)
      @name && [@name, Signal.list[@name].to_s].include?(signal.to_s.delete_prefix("SIG"))
    end

    # Only a signal's handler can be made to run on the main thread. `deliver` sends the signal.
    def run_on_main_thread(&block)
      TRAP.call(@name, &block)
      @is_due = true
    end

    def deliver
      Process.kill(@name, Process.pid) if @is_due && @name
      @is_due = false
    end

    private

    # Ruby tells of a handler only by replacing it, and cannot put back one that C code installed. So a fork asks.
    def free_in_fork?(name)
      answer = "#{@answer_path}-#{name}"
      HiddenFork.new.run do |fork|
        fork.split { File.binwrite(answer, "") if UNHANDLED.include?(TRAP.call(name, "IGNORE")) }
      end
      File.exist?(answer)
    end
  end
end
