# frozen_string_literal: true

module HeapscopeAgent
  # Runs the garbage collector for `Dumper` and `Orders`, as far as the application's own GC settings allow.
  module Collector
    class << self
      # Runs a full collection, unless the application has turned those off. Says whether it ran.
      def collect
        return false if disabled? || minor_only?

        collect_in_steps
        true
      end

      # Runs a full collection for the dump at exit, when the application's settings no longer matter.
      def collect_regardless
        # While full collections are off, Ruby aborts if one is begun in steps.
        minor_only? ? GC.start : collect_in_steps
        true
      end

      # Finishes any collection that is under way, and returns the number of collections so far. Ruby finishes a
      # collection before it walks the heap, so starting a walk is enough.
      def finish_collection
        ObjectSpace.each_object { break } # rubocop:disable Lint/UnreachableLoop
        GC.count
      end

      # Runs the block with the collector off. The block must let no other thread run, or the application would run
      # without it.
      def paused
        was_disabled = GC.disable
        yield
      ensure
        GC.enable unless was_disabled
      end

      private

      # Ruby tells whether the collector is off only as the result of turning it off or on.
      def disabled?
        GC.disable || !GC.enable
      end

      def minor_only?
        GC.respond_to?(:config) && GC.config[:rgengc_allow_full_mark] == false
      end

      # Begins a full collection, and then finishes it in a second call. A plain `GC.start` would also run the
      # finalizers on this thread, and on Ruby 3.1 a finalizer that then waits for a lock can wait for ever.
      def collect_in_steps
        GC.start(immediate_mark: false, immediate_sweep: false)
        finish_collection
      end
    end
  end
end
