# frozen_string_literal: true

module HeapscopeAgent
  # Lets Ruby report a deadlock as it would without the agent. `Session` calls it every few seconds.
  #
  # Ruby aborts a program whose threads all wait for one another, but only if no thread can wake by itself. The agent's
  # thread wakes regularly, so a deadlocked program would hang for ever.
  module Deadlock
    # How many objects get a finalizer that wakes the agent's thread. One might be kept alive by a stray pointer on the
    # machine stack, so there are several.
    ALARMS = 8
    # A thread that is woken in one of these methods of Ruby's goes on waiting, so waking it is harmless.
    SAFE_TO_WAKE = %w[pop shift deq push << enq join value lock synchronize enter mon_enter].freeze

    class << self
      # If the application seems deadlocked, stops the agent's thread too, which leaves the judgement to Ruby. If the
      # application goes on after all, its next collection runs a finalizer that wakes the thread.
      def let_ruby_detect
        return unless sleeps_forever?(Thread.main) && Threads.of_application.all? { |thread| waits_for_another?(thread) }
        return if Thread.respond_to?(:ignore_deadlock) && Thread.ignore_deadlock

        alarm = waker(Thread.current)
        ALARMS.times { ObjectSpace.define_finalizer(Object.new, alarm) }
        clear_interrupts
        Thread.stop
      end

      private

      # A signal, such as that of a dump's fork, can leave an interrupt pending on a thread that sleeps. Ruby then expects that
      # thread to wake, and reports no deadlock. Waking it clears the interrupt.
      def clear_interrupts
        Threads.of_application.each do |thread|
          THREAD[:wakeup].bind_call(thread) if SAFE_TO_WAKE.include?(Threads.locations(thread, 1).first&.base_label)
        end
      end

      def waker(thread)
        proc { thread.wakeup if thread.alive? }
      end

      # Whether the thread sleeps without a timeout.
      def sleeps_forever?(thread)
        THREAD[:stop?].bind_call(thread) && THREAD[:to_s].bind_call(thread).b.end_with?(" sleep_forever>")
      end

      # A plain `sleep` has no timeout either, but is no deadlock. A condition variable also shows as `sleep`, and is
      # told from it by the `wait` that called it.
      def waits_for_another?(thread)
        return false unless sleeps_forever?(thread)

        inner, outer = Threads.locations(thread, 2).map(&:base_label)
        inner != "sleep" || outer == "wait"
      end
    end
  end
end
