# frozen_string_literal: true

# The part of `heapscope record` that runs inside the application: it starts a recorder in each process.
module HeapscopeAgent
  class << self
    def boot(spool, trace:, may_fork:, watch:)
      @spool = spool
      @may_fork = may_fork
      @tracing = false
      @outermost_pid = Integer(ENV["HEAPSCOPE_OUTERMOST"] ||= Process.pid.to_s)
      start(forked: false)
      return unless @recorder

      # Registered first, so it runs last: after minitest's, which is where the tests run.
      at_exit { @recorder&.finish($!) } # rubocop:disable Style/SpecialGlobalVars
      Hooks.install
      Code.remember_scripts if watch
      ObjectSpace.trace_object_allocations_start if (@tracing = trace)
    rescue StandardError
      nil
    end

    # Threads do not survive a fork, so each child starts anew.
    def start(forked: true)
      @recorder&.drop_watch
      @recorder = nil
      Children.reset
      Work.reset
      @recorder = Recorder.new(@spool, forked: forked, may_fork: @may_fork) { stop } if @spool
      Profiling.restart if @recorder
    rescue StandardError
      stop
    end

    # Whether no other Ruby process under `record` started this one.
    def outermost?
      @outermost_pid == Process.pid
    end

    # The block ends the process in this way, unless it fails.
    def ending(how)
      recorder = current_recorder
      recorder&.note_ending(how)
      Profiling.finish
      yield
    ensure
      recorder&.take_ending_back
    end

    def before_ractor
      Profiling.finish("it started a Ractor, which profilers can crash")
      return unless @tracing

      stop_tracing
      @recorder&.remark("allocation tracing was given up before the first Ractor, since Ruby would crash")
    end

    private

    # Another Ractor may not look.
    def current_recorder
      @recorder
    rescue StandardError
      nil
    end

    def stop
      @spool = nil
      stop_tracing if @tracing
    end

    # What stayed in the table would give later objects false sites.
    def stop_tracing
      @tracing = false
      ObjectSpace.trace_object_allocations_stop
      ObjectSpace.trace_object_allocations_clear
    end
  end
end
