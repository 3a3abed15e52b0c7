# frozen_string_literal: true

module HeapscopeAgent
  # A lock that the application's threads take, even in a signal's handler, where Ruby forbids `synchronize`.
  class GuestLock
    def initialize
      @mutex = Mutex.new
    end

    # Gives the error that the block raised, or nil. Interrupts wait meanwhile, so that error is never the application's timeout.
    # A handler that interrupts the lock's own holder skips the block.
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
