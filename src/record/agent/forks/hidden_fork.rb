# frozen_string_literal: true

module HeapscopeAgent
  # Makes a short-lived fork that the application does not notice, for `ForkedDump` and `BorrowedSignal`. `QuietFork`
  # leaves the output streams alone, `Children` hides the child from waits, and `ChildSignal` hides its SIGCHLD.
  #
  # A helper thread does the work, so that the calling thread can give up if a step hangs.
  class HiddenFork
    # The time limits are counted in polls and not by a clock, so time in which the agent could not run does not count.
    POLL_SECONDS = 0.1
    # The limit for the fork itself. When the system allows no more processes, Ruby's `fork` retries for ever.
    FORK_POLLS = 20
    # The limit for what comes before the fork. A finalizer that waits can hold up the collection there.
    PREPARATION_POLLS = 100
    CHILD_POLL_SECONDS = 0.002
    # The limit for the child to end, after which it is killed.
    CHILD_POLLS = 2_500
    EARLY_WAIT = "it is waiting for its children by a call from before it was attached to, and could take a fork for one; " \
                 "`record --pid PID --no-fork` needs none"

    # Runs the block on a helper thread. The block gets this object, and calls `split` on it once. Returns when the
    # child has ended, and raises with the reason if any step failed.
    def run(&block)
      raise EARLY_WAIT if Children.early_wait?

      @problem = nil
      @step = :preparation
      ChildSignal.muted { supervise(OwnThread.launch { run_helper(&block) }) }
      raise @problem if @problem
    rescue ThreadError
      raise "it cannot start a thread; is there a limit on processes?"
    end

    # Forks, and runs the block in the child, which then ends.
    #
    # The child must never collect garbage: it would free what only the other threads hold, and run the application's
    # finalizers. So its collector is turned off just after the fork. Turning it off before would let the parent's
    # threads fill memory. That leaves a gap, so the fork is used only if no collection began in it.
    def split(&block)
      return if @problem

      @step = :fork
      collections = Collector.finish_collection
      @child = Children.track_fork { QuietFork.call }
      is_undisturbed = GC.count == collections
      in_child(is_undisturbed, &block) if @child.zero?
      @problem = "a collection began just as it forked" unless is_undisturbed
      @step = :child
    end

    private

    def in_child(is_undisturbed)
      ChildSignal.unmute
      yield if is_undisturbed
    ensure
      Process.exit!(0)
    end

    def run_helper
      # The highest priority gives the longest time slice, so that no other thread runs between the collection and the
      # fork.
      Thread.current.priority = 3
      yield self
      reap if @step == :child
    rescue Exception => e # rubocop:disable Lint/RescueException
      @problem = Faults.describe(e)
    end

    def supervise(helper)
      polls = Hash.new(0)
      until helper.join(POLL_SECONDS)
        polls[@step] += 1
        return @problem = "finalizers held up the collection" if polls[:preparation] == PREPARATION_POLLS
        next unless polls[:fork] == FORK_POLLS

        @problem = "it cannot fork; is there a limit on processes?"
        helper.kill
      end
    end

    def reap
      (1..).each do |polls|
        break if Children.reaped?

        if polls == CHILD_POLLS
          @problem = "its fork hung, as one can while Ractors or a profiler run"
          Process.kill(:KILL, @child)
        end
        Kernel.sleep(CHILD_POLL_SECONDS)
      end
    end
  end
end
