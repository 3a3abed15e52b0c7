# frozen_string_literal: true

module HeapscopeAgent
  # Hides the child that a dump starts from the application's `wait` and from its SIGCHLD handler.
  # That child only forks again and ends, so there is something to hide for a few milliseconds.
  module Children
    SIGNAL_NAMES = ["CHLD", "CLD", Signal.list["CHLD"].to_s.freeze].freeze

    class << self
      attr_writer :filtering

      def install
        Process.singleton_class.prepend(Wait)
        Process::Status.singleton_class.prepend(StatusWait) if Process::Status.respond_to?(:wait)
      end

      def reset
        @own = @signal_due = nil
      end

      # The block forks, and gives what `fork` does.
      def adopt
        @signal_due = @filtering
        @own = pid = yield
      ensure
        @signal_due = false unless pid
      end

      # Whether `pid`, which has been waited for, was ours. Another Ractor may not look.
      def claim?(pid)
        return false unless pid && pid == @own

        @own = nil
        true
      rescue StandardError
        false
      end

      # Signals that arrive together count as one, so it is ours only if no other child has ended.
      def own_signal?
        return false if !@signal_due || other_ended?

        @signal_due = false
        true
      end

      private

      def other_ended?
        Dir.glob("/proc/[0-9]*/stat").any? do |path|
          stat = File.binread(path)
          stat.to_i != @own && stat.rpartition(") ").last.start_with?("Z #{Process.pid} ")
        rescue SystemCallError
          false
        end
      end
    end

    # Each waits again if it got our child.
    module Wait
      def wait(*)
        pid = super
        Children.claim?(pid) ? super : pid
      end

      def waitpid(*)
        pid = super
        Children.claim?(pid) ? super : pid
      end

      def wait2(*)
        ended = super
        Children.claim?(ended&.first) ? super : ended
      end

      def waitpid2(*)
        ended = super
        Children.claim?(ended&.first) ? super : ended
      end

      def waitall
        super.reject { |pid, _status| Children.claim?(pid) }
      end
    end

    # From Ruby 3.0.
    module StatusWait
      def wait(*)
        status = super
        Children.claim?(status&.pid) ? super : status
      end
    end

    # Stands in for the application's SIGCHLD handler.
    Filter = Struct.new(:handler) do
      def call(number)
        handler.call(number) unless Children.own_signal?
      end
    end

    # Puts a `Filter` around a SIGCHLD handler, and takes it off again. A profiler gives up its signal.
    module Trap
      def trap(signal, *command, &block)
        Profiling.before_trap(signal)
        return super unless SIGNAL_NAMES.include?(signal.to_s.delete_prefix("SIG"))

        handler = command.fetch(0, block)
        Children.filtering = handler.respond_to?(:call)
        previous = handler.respond_to?(:call) ? super(signal, Filter.new(handler), &nil) : super
        previous.is_a?(Filter) ? previous.handler : previous
      end
    end
  end
end
