# frozen_string_literal: true

module HeapscopeAgent
  # Forks a short-lived child without the application noticing, and gives up if any step of that hangs.
  class HiddenFork
    # Time is counted in polls, so that only time in which the agent could run counts.
    POLL_SECONDS = 0.1
    # At a limit on processes Ruby's fork tries again for ever, and the collector is off meanwhile.
    FORK_POLLS = 20
    # A finalizer that waits can hold up the collection before the fork.
    PREPARATION_POLLS = 100
    CHILD_POLL_SECONDS = 0.002
    CHILD_POLLS = 2_500
    REAL_IO = ::IO

    # Ruby's fork calls `flush` on $stdout and $stderr, which can be any object of the application's, such as a mock.
    # For that moment this stands in for both. It passes on whatever another thread may send it meanwhile.
    class StandIn < BasicObject
      def initialize(stream, &on_flush)
        @stream = stream
        @forker = Thread.current
        @on_flush = on_flush
      end

      def write(*texts)
        @stream.write(*texts)
      end

      def flush
        Core.same?(Thread.current, @forker) ? @on_flush.call : @stream.flush
      end

      def method_missing(...) # rubocop:disable Style/MissingRespondToMissing
        @stream.__send__(...)
      end
    end

    # Runs the block on a helper thread, where it calls `split` once. Returns when the child has ended, or raises why not.
    def run(&block)
      @problem = nil
      @step = :preparation
      supervise(OwnThread.launch { help(&block) })
      raise @problem if @problem
    rescue ThreadError
      raise "it cannot start a thread; is there a limit on processes?"
    end

    # Runs the block in the child, which then ends.
    def split
      return if @problem

      @step = :fork
      @child = Children.adopt { with_stand_ins { FORK.call } }
      @step = :child
      begin
        yield if @child.to_i.zero?
      ensure
        Process.exit!(0) if @child.to_i.zero?
      end
    end

    private

    def help
      # The longest turn, so that no other thread runs between a collection and the fork.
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

    # Both are replaced or neither, since flushing a real stream lets other threads run.
    def with_stand_ins
      streams = [$stdout, $stderr]
      return yield if streams.all?(REAL_IO)

      put_back = proc { put_back(*streams) }
      $stdout = StandIn.new($stdout) { nil }
      $stderr = StandIn.new($stderr, &put_back)
      yield
    ensure
      put_back&.call
    end

    # Unless the application has chosen others since.
    def put_back(stdout, stderr)
      $stdout = stdout if StandIn === $stdout # rubocop:disable Style/CaseEquality
      $stderr = stderr if StandIn === $stderr # rubocop:disable Style/CaseEquality
    end
  end
end
