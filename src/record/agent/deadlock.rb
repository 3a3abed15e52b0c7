# frozen_string_literal: true

module HeapscopeAgent
  # Ruby aborts a program whose threads all wait for one another, but not while the agent's thread still wakes up.
  module Deadlock
    # An object on the machine stack by chance is not collected, so there are several.
    ALARMS = 8
    # A thread that is woken in one of Ruby's methods by these names goes on waiting.
    PATIENT_METHODS = %w[pop shift deq push << enq join value lock synchronize enter mon_enter].freeze

    class << self
      # If it looks like a deadlock, stops this thread too, and so leaves the judgement to Ruby.
      # Should the program go on, its next collection wakes the thread.
      def give_way
        return unless endless?(Thread.main) && Threads.of_application.all? { |thread| waits_for_another?(thread) }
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
          THREAD[:wakeup].bind_call(thread) if PATIENT_METHODS.include?(Threads.locations(thread, 1).first&.base_label)
        end
      end

      def waker(thread)
        proc { thread.wakeup if thread.alive? }
      end

      def endless?(thread)
        THREAD[:stop?].bind_call(thread) && THREAD[:to_s].bind_call(thread).b.end_with?(" sleep_forever>")
      end

      # A plain `sleep` is endless too, but no deadlock. A condition variable sleeps from its `wait`.
      def waits_for_another?(thread)
        return false unless endless?(thread)

        inner, outer = Threads.locations(thread, 2).map(&:base_label)
        inner != "sleep" || outer == "wait"
      end
    end
  end
end
