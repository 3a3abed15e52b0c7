# frozen_string_literal: true

module HeapscopeAgent
  # Keeps the agent's exceptions away from the application. The first one in each process is posted to the recorder,
  # which shows it to the user as a warning.
  module Faults
    MOST_CHARACTERS = 200

    @mailbox = nil
    @has_reported = false

    class << self
      # Sets where faults are posted. Each new process calls it, forks included.
      def report_to(mailbox)
        @mailbox = mailbox
        @has_reported = false
      end

      # Runs the block, and returns nil if it raises anything at all. This is for the agent's own threads and forks and
      # for the end of the process, where no exception can be meant for the application.
      def contain
        yield
      rescue Exception => e # rubocop:disable Lint/RescueException
        report(e) unless e.is_a?(SignalException) || e.is_a?(SystemExit)
        nil
      end

      # The same for code that runs on one of the application's threads. An exception from outside, such as a `Timeout`,
      # is held back until the block is over, so that it is not swallowed as a fault of the agent's.
      def contain_on_app_thread(&block)
        Thread.handle_interrupt(Object => :never) do
          block.call
        rescue StandardError, ScriptError => e
          report(e)
          nil
        end
      end

      # A short text for an error. The message of a NameError is not used, because building it calls `inspect` on the
      # receiver, which can be one of the application's objects.
      def describe(error)
        text = error.is_a?(NameError) ? "#{error.class} for #{error.name}" : error.message.sub(/ [@-] .*/m, "")
        text[0, MOST_CHARACTERS]
      end

      private

      def report(error)
        return if @has_reported || !@mailbox

        place = error.backtrace_locations&.find { |it| it.path&.start_with?(DIRECTORY) }
        @mailbox.post_urgent("fault", problem: describe(error), place: place && "#{File.basename(place.path)}:#{place.lineno}")
        @has_reported = true
      rescue StandardError
        # The disk is full, or the recorder has gone. The next exception gets another try.
        nil
      end
    end
  end
end
