# frozen_string_literal: true

module HeapscopeAgent
  # The signal that a profiler needs, taken only if the program does not handle it.
  class BorrowedSignal
    UNHANDLED = ["DEFAULT", "SYSTEM_DEFAULT", "IGNORE", nil].freeze

    def take(profiler)
      name = profiler.signal or return
      @handler = Original::TRAP.call(name, "IGNORE")
      return @name = name if UNHANDLED.include?(@handler)

      Original::TRAP.call(name, @handler)
      raise "it handles SIG#{name} itself, which #{profiler.name} needs in this mode; try another --mode"
    end

    # stackprof leaves the signal ignored, and children would inherit that. One may still be on its way.
    def give_back
      name = @name or return
      @name = nil
      sleep 0.01
      Original::TRAP.call(name, @handler)
    end

    def is?(signal)
      @name && [@name, Signal.list[@name].to_s].include?(signal.to_s.delete_prefix("SIG"))
    end

    # Only a signal's handler can be made to run on the main thread. `deliver` sends the signal.
    def run_on_main_thread(&block)
      Original::TRAP.call(@name, &block)
      @is_due = true
    end

    def deliver
      Process.kill(@name, Process.pid) if @is_due && @name
      @is_due = false
    end
  end
end
