# frozen_string_literal: true

module HeapscopeAgent
  # The application's threads as they were after its last `at_exit` block. `Session` makes one, for `Dump` to use at
  # exit. The leak analysis recognises this class by its name in dumps, so the name must stay.
  #
  # Without the agent, Ruby would kill the threads at that moment. They must not work on during the last dump, or one
  # could begin a job, or write to a log that has been closed. So the agent kills them itself, after noting what they
  # held and where they were.
  class LastThreads
    # `may_kill` is false if other `at_exit` blocks may still run, and then the other threads are left alone.
    #
    # Nothing in here lets another thread run. The current thread is noted too, before the agent's own calls fill its
    # stack.
    def initialize(may_kill:)
      @threads = may_kill ? Threads.of_application : [Thread.current]
      @stacks = Stacks.capture(Threads.of_application)
      lines = ThreadLines.of(@threads)
      @held = @threads.flat_map { |thread| ThreadLines.held_by(thread) }
      # The saved lines contain addresses, which compaction would change.
      GC.auto_compact = false if GC.respond_to?(:auto_compact=) && GC.auto_compact
      @threads.each { |thread| THREAD[:kill].bind_call(thread) unless Core.same?(thread, Thread.current) }
      own = ThreadLines.held_by(Thread.current)
      @held.concat(own)
      @lines = ThreadLines.without_temporaries(lines, own)
    end

    # The threads, their `ThreadLines`, and their stacks as `Stacks.capture` returns them.
    attr_reader :threads, :lines, :stacks

    # Stops keeping the threads' objects alive. It is called after the last collection, so that the dump shows the
    # threads as their only holders.
    def release_objects
      @held.clear
    end
  end
end
