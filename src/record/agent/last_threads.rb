# frozen_string_literal: true

module HeapscopeAgent
  # The application's threads as they were after its last `at_exit` block.
  #
  # Ruby kills them at that moment. They must not work on while the agent takes its last dump, or one could begin a job, or write
  # to a log that has been closed. So the agent kills them itself, and keeps for the dump what they held and where they were.
  class LastThreads
    # Nothing in here lets another thread run.
    def initialize(may_kill:)
      @threads = may_kill ? Threads.of_application : []
      others = @threads.reject { |thread| Core.same?(thread, Thread.current) }
      @threads = [] if others.empty?
      @stacks = Stacks.capture(@threads) unless @threads.empty?
      @lines = @threads.empty? ? +"" : ThreadLines.of(@threads)
      @held = others.flat_map { |thread| ThreadLines.held_by(thread) }
      # The lines have addresses, which compaction would change.
      GC.auto_compact = false if !others.empty? && GC.respond_to?(:auto_compact=)
      others.each { |thread| THREAD[:kill].bind_call(thread) }
    end

    # All of them, and their lines of a dump.
    attr_reader :threads, :lines

    # As `Stacks.capture` gives them.
    def stacks
      @threads.empty? ? Stacks.capture(Threads.of_application) : @stacks
    end

    # After the collection, so that in the dump only the threads hold their objects.
    def let_go
      @held.clear
    end
  end
end
