# frozen_string_literal: true

module HeapscopeAgent
  # Ruby's own methods of Thread, to call on the application's threads.
  THREAD = Core.table(::Thread, :to_s, :kill, :status, :stop?, :backtrace_locations, :keys, :[], :thread_variables,
                      :thread_variable_get, :wakeup)

  # The class of the agent's threads. `Hooks::HiddenThreads` leaves them out of `Thread.list`, and they have a thread
  # group of their own, so the application does not come across them.
  class OwnThread < ::Thread
    GROUP = ThreadGroup.new
    Core.pin(singleton_class, :start)
    Core.pin(self, :alive?, :join, :kill, :name=, :priority=, :report_on_exception=, :thread_variable_set, :wakeup)

    # Runs the block on a new thread. The block must not raise: under `Thread.abort_on_exception` that would end the
    # application.
    def self.launch(&block)
      start { Thread.handle_interrupt(Object => :immediate) { block.call } }.tap(&:hide_from_application)
    end

    def hide_from_application
      self.name = "heapscope"
      self.report_on_exception = false
      # Puma warns of threads started before it forks, unless they say this.
      thread_variable_set(:fork_safe, true)
      GROUP.add(self)
    rescue ThreadError
      # The application has enclosed the group that the thread was born in.
      nil
    end
  end

  # Looks at the application's threads and fibers, without calling any method that the application could have
  # overridden.
  module Threads
    # Before Ruby 3.1, `Fiber.current` needs the fiber library. A server that runs its requests in fibers cannot do
    # without that either.
    CURRENT_FIBER = (Fiber.method(:current) if Fiber.respond_to?(:current))
    # Whether several of Ruby's threads share one native thread, as under RUBY_MN_THREADS.
    SHARE_NATIVE_THREADS = RUBY_DESCRIPTION.include?("+MN")
    NATIVE_ID = (::Thread.instance_method(:native_thread_id) if ::Thread.method_defined?(:native_thread_id) && !SHARE_NATIVE_THREADS)

    class << self
      def of_application
        Thread.list.grep_v(OwnThread)
      end

      # A number to keep instead of the thread itself. If the agent referred to a thread, a dump would show the agent as
      # a holder of all that the thread holds.
      def id(thread = Thread.current)
        BASIC[:__id__].bind_call(thread)
      end

      def fiber_id
        id(CURRENT_FIBER ? CURRENT_FIBER.call : Thread.current)
      end

      # The id that Linux has for the thread. It is nil before Ruby 3.1, and where threads share native ones.
      # In a fork, some versions of Ruby still give the main thread the id that it had in the parent.
      def native_id(thread)
        return unless NATIVE_ID

        Core.same?(thread, Thread.main) ? Process.pid : NATIVE_ID.bind_call(thread)
      end

      def locations(thread, most)
        THREAD[:backtrace_locations].bind_call(thread, 0, most).to_a
      end
    end
  end
end
