# frozen_string_literal: true

module HeapscopeAgent
  # Hides the agent's child process from the application's `Process.wait` and its relatives, which `Hooks::Wait` routes
  # through here. Otherwise an application that waits for any child could be handed one that it never made.
  # `ChildSignal` hides the same child's SIGCHLD.
  #
  # The child ends at once, or forks again and then ends, so there is something to hide for only a few milliseconds.
  module Children
    WAIT_SECONDS = 0.001
    # Matches the label that a backtrace has for Ruby's methods that wait for children. Before 3.4 a label has no class.
    WAIT_LABEL = /\A(?:Process(?:::Status)?[.#])?wait(?:pid)?(?:2|all)?\z/.freeze

    class << self
      # `@own` is the id of the agent's child until someone has waited for it. `@disowned` is the id of one that the
      # agent could not wait for, which a wait of the application's may be about to return.
      def reset
        @own = @disowned = @is_forking = @early_waiters = nil
        @forks = 0
      end

      # Remembers the agent's new child. The block forks, and returns the child's id.
      def track_fork
        @forks += 1
        @is_forking = true
        @own = yield
      ensure
        @is_forking = false
      end

      # Looks for waits that bypass the hooks, just after attaching. One is a wait that had begun before. Another is a
      # method that the application saved before, as with `Process.method(:wait2)`. Either could return the agent's
      # child.
      def note_early_waits
        @has_kept_wait = ObjectSpace.each_object(::Method).any? { |method| unhooked_wait?(method) }
        @early_waiters = Threads.of_application.select { |thread| in_unhooked_wait?(thread) }.map { |thread| Threads.id(thread) }
      end

      # Whether such a wait may still be going on, in which case the agent must not fork.
      def early_wait?
        return true if @has_kept_wait

        @early_waiters&.any? && Threads.of_application.any? { |it| @early_waiters.include?(Threads.id(it)) && in_unhooked_wait?(it) }
      end

      # Whether the agent's child has ended, whoever has waited for it.
      def reaped?
        claim?(Process.wait(@own, Process::WNOHANG)) if @own
        @own.nil?
      rescue Errno::ECHILD
        # Either a wait of the application's got the child and is about to call `claim?`, or the application ignores
        # SIGCHLD and there is nothing to wait for.
        Kernel.sleep(WAIT_SECONDS)
        @disowned = @own
        @own = nil
        true
      end

      # Runs the block, which is a wait of the application's for the process `wanted`. It repeats the block until the
      # agent's child has had no effect on the result. A wait for one particular process needs no such care.
      def hide_from_wait(wanted)
        return yield if (wanted.is_a?(Integer) && wanted.positive?) || !Core.main_ractor?

        while true # rubocop:disable Style/InfiniteLoop -- `loop` can be stubbed
          forks_before = present? ? nil : @forks
          result = yield
          # nil means that there are children and none has ended. If the agent had a child meanwhile, the true answer
          # may be that there are no children, so the wait is repeated.
          return result unless result ? claim?(id_in(result)) : @forks != forks_before

          Kernel.sleep(WAIT_SECONDS) unless result
        end
      end

      # Whether `pid`, which a wait has just returned, was the agent's child. If so, the child is forgotten.
      def claim?(pid)
        return false unless pid && Core.main_ractor?

        Thread.pass while @is_forking
        return false unless [@own, @disowned].include?(pid)

        @own = @disowned = nil
        true
      end

      private

      # Whether the thread is in a wait that did not pass through the agent's hook. In a backtrace, a method that is
      # written in C has the file of its caller, so a hooked wait has one of the agent's files.
      def in_unhooked_wait?(thread)
        top = Threads.locations(thread, 1).first
        top && WAIT_LABEL.match?(top.label) && !top.path.to_s.start_with?(DIRECTORY)
      end

      def unhooked_wait?(method)
        Core.same?(method.receiver, ::Process) && WAIT_LABEL.match?(method.original_name) && method.source_location.nil?
      end

      def present?
        @is_forking || @own
      end

      def id_in(result)
        case result
        when Integer then result
        when Array then result.first
        else result.pid
        end
      end
    end

    @has_kept_wait = false
    reset
  end
end
