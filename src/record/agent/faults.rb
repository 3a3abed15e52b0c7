# frozen_string_literal: true

module HeapscopeAgent
  # Keeps the agent's exceptions from the application, and tells the recorder of the first, which shows it to the user.
  module Faults
    MOST_LETTERS = 200

    @mailbox = nil
    @has_reported = false

    class << self
      # In each new process.
      def report_to(mailbox)
        @mailbox = mailbox
        @has_reported = false
      end

      # For the agent's own threads and forks, and for the end of the process. Gives nil if the block raises.
      def contain
        yield
      rescue Exception => e # rubocop:disable Lint/RescueException
        report(e) unless e.is_a?(SignalException) || e.is_a?(SystemExit)
        nil
      end

      # For the application's threads. Their timeouts wait until the block is over, so that they are not swallowed.
      def contain_as_guest(&block)
        Thread.handle_interrupt(Object => :never) do
          block.call
        rescue StandardError, ScriptError => e
          report(e)
          nil
        end
      end

      # The message of a NameError would inspect the receiver, which can be an object of the application's.
      def describe(error)
        text = error.is_a?(NameError) ? "#{error.class} for #{error.name}" : error.message.sub(/ [@-] .*/m, "")
        text[0, MOST_LETTERS]
      end

      private

      def report(error)
        return if @has_reported || !@mailbox

        place = error.backtrace_locations&.find { |it| it.path&.start_with?(__dir__) }
        @mailbox.post_urgent("fault", problem: describe(error), place: place && "#{File.basename(place.path)}:#{place.lineno}")
        @has_reported = true
      rescue StandardError
        # The disk is full, or the recorder has gone. The next exception gets another try.
        nil
      end
    end
  end
end
