# frozen_string_literal: true

module HeapscopeAgent
  # Runs the garbage collector for the agent, as far as the program's own settings allow.
  module Collector
    class << self
      # A full collection, unless the program has turned those off. Says whether it ran.
      def collect
        return false if disabled? || minor_only?

        collect_in_steps
        true
      end

      # For when the program has ended, and its settings no longer matter.
      def collect_regardless
        # While full collections are off, Ruby aborts if one is begun in steps.
        minor_only? ? GC.start : collect_in_steps
        true
      end

      # Finishes a collection that is under way, and gives the number of collections so far. A walk of the heap does that.
      def settle
        ObjectSpace.each_object { break } # rubocop:disable Lint/UnreachableLoop
        GC.count
      end

      # Only for a block that lets no other thread run.
      def paused
        was_disabled = GC.disable
        yield
      ensure
        GC.enable unless was_disabled
      end

      private

      def disabled?
        GC.disable || !GC.enable
      end

      def minor_only?
        GC.respond_to?(:config) && GC.config[:rgengc_allow_full_mark] == false
      end

      # A plain `GC.start` runs the finalizers itself, and on Ruby 3.1 one that then waits for a lock can miss its turn for
      # ever. So this only begins a collection, and then finishes it.
      def collect_in_steps
        GC.start(immediate_mark: false, immediate_sweep: false)
        settle
      end
    end
  end
end
