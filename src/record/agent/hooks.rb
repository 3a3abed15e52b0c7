# frozen_string_literal: true

module HeapscopeAgent
  # What the agent adds to Ruby's own methods. Each calls the original, and changes nothing that it returns to the application.
  module Hooks
    class << self
      def install
        Thread.singleton_class.prepend(HiddenThreads)
        Module.prepend(PrivateConstants)
        Process.singleton_class.prepend(Daemon)
        Ractor.singleton_class.prepend(Ractors) if defined?(Ractor)
        Process.respond_to?(:_fork) ? Process.singleton_class.prepend(Fork) : add_to_kernel(LegacyFork, Process)
        add_to_kernel(AbruptEnd, Process)
        add_to_kernel(Children::Trap, Signal)
        Children.install
      end

      private

      # Such a function is also a method of Kernel itself, and of one other module.
      def add_to_kernel(hooks, other)
        [Kernel, other].each { |owner| owner.singleton_class.prepend(hooks) }
        Object.include(hooks.dup.tap { |copy| copy.send(:private, *hooks.instance_methods(false)) })
      end
    end

    # `Thread.list.each(&:join)` would wait for the recorder for ever.
    module HiddenThreads
      def list
        super.grep_v(OwnThread)
      end
    end

    # Lets `Names` find private constants.
    module PrivateConstants
      def private_constant(*names)
        super.tap { Names.note_private(self, names) }
      end
    end

    # Allocation tracing crashes Ruby once a second Ractor runs.
    module Ractors
      MAIN = (Ractor.current if defined?(Ractor))

      def new(*arguments, **options, &block)
        HeapscopeAgent.before_ractor if Ractor.current.equal?(MAIN)
        super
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

    # A fork that bypasses the others, and ends the parent.
    module Daemon
      def daemon(*)
        HeapscopeAgent.ending("exec") { super }.tap { HeapscopeAgent.start }
      end
    end

    # Ends that skip `at_exit`, and would otherwise look like a kill.
    module AbruptEnd
      def exit!(*)
        HeapscopeAgent.ending("exit!") { super }
      end

      def exec(*)
        HeapscopeAgent.ending("exec") { super }
      end
    end
  end
end
