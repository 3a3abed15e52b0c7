# frozen_string_literal: true

# The part of `heapscope record` that runs inside the application: it starts a recorder in each process.
module HeapscopeAgent
  class << self
    def boot(spool, trace)
      @spool = spool
      @trace = trace
      @outermost_pid = Integer(ENV["HEAPSCOPE_OUTERMOST"] ||= Process.pid.to_s)
      start(forked: false)
      return unless @recorder

      install_hooks
      ObjectSpace.trace_object_allocations_start if trace
    rescue StandardError
      nil
    end

    # Threads do not survive a fork, so each child starts anew.
    def start(forked: true)
      @recorder = nil
      @recorder = Recorder.new(@spool, forked) { stop } if @spool
    rescue StandardError
      nil
    end

    def thread
      @recorder&.thread
    end

    # Whether no other Ruby process under `record` started this one.
    def outermost?
      @outermost_pid == Process.pid
    end

    private

    def install_hooks
      # Registered first, so it runs last: after minitest's, which is where the tests run.
      at_exit { @recorder&.finish }
      Thread.singleton_class.prepend(HiddenThread)
      Module.prepend(PrivateConstants)
      Process.singleton_class.prepend(Daemon)
      return Process.singleton_class.prepend(Fork) if Process.respond_to?(:_fork)

      [Process, Kernel].each { |owner| owner.singleton_class.prepend(LegacyFork) }
      Object.include(LegacyFork.dup.tap { |copy| copy.send(:private, :fork) })
    end

    def stop
      @spool = nil
      return unless @trace

      ObjectSpace.trace_object_allocations_stop
      ObjectSpace.trace_object_allocations_clear
    end
  end

  # `Thread.list.each(&:join)` would wait for the recorder for ever.
  module HiddenThread
    def list
      super.tap { |threads| threads.delete(HeapscopeAgent.thread) unless Thread.current.equal?(HeapscopeAgent.thread) }
    end
  end

  # Lets `Names` find private constants.
  module PrivateConstants
    def private_constant(*names)
      super.tap { Names.note_private(self, names) }
    end
  end

  # From Ruby 3.1 every fork passes through here.
  module Fork
    def _fork
      super.tap { |pid| HeapscopeAgent.start if pid.zero? }
    end
  end

  # Forks before Ruby 3.1.
  module LegacyFork
    def fork
      return super.tap { |pid| HeapscopeAgent.start unless pid } unless block_given?

      super do
        HeapscopeAgent.start
        yield
      end
    end
  end

  # A fork that bypasses the others.
  module Daemon
    def daemon(*)
      super.tap { HeapscopeAgent.start }
    end
  end
end
