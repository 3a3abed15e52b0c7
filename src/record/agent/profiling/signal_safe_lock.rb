# frozen_string_literal: true

module HeapscopeAgent
  # The lock of a `ProfileRun`. The application's threads may take it even inside a signal handler, where Ruby forbids
  # `Mutex#synchronize`.
  class SignalSafeLock
    def initialize
      @mutex = Mutex.new
    end

    # Runs the block under the lock, and returns the error that it raised, or nil. Exceptions from outside are held back
    # meanwhile, so that error is never the application's timeout.
    #
    # If a signal handler interrupts the thread that has the lock and calls this again, the block is skipped.
    def hold
      return if @mutex.owned?

      Thread.handle_interrupt(Object => :never) do
        Thread.pass until @mutex.try_lock
        yield
        nil
      rescue StandardError, ScriptError => e
        e
      ensure
        @mutex.unlock
      end
    end
  end
end
