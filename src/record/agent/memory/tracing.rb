# frozen_string_literal: true

module HeapscopeAgent
  # Turns Ruby's allocation tracing on and off for `lifecycle.rb`. That tracing gives each object in a dump its file and
  # line. Only tracing that the agent itself started is ever stopped.
  module Tracing
    @is_on = false

    class << self
      def start
        ObjectSpace.trace_object_allocations_start
        @is_on = true
      end

      # Says whether tracing was on. The table of traces is cleared, because new objects that reuse a slot would
      # otherwise get the old object's file and line.
      def stop
        return false unless @is_on

        @is_on = false
        ObjectSpace.trace_object_allocations_stop
        ObjectSpace.trace_object_allocations_clear
        true
      end
    end
  end
end
