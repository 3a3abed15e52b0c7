# frozen_string_literal: true

module HeapscopeAgent
  # Replaces a few of Ruby's own methods, to hide the agent's threads and children, and to learn of forks and abrupt
  # ends. `lifecycle.rb` installs the hooks once, and they stay for the life of the process.
  #
  # Each module below has the replacements for one purpose. A replacement calls the original, which is kept as the
  # private method `NAME_without_heapscope`, and returns what the application would get without the agent.
  module Hooks
    class << self
      def install
        process = ::Process.singleton_class
        kernel = [::Kernel, ::Kernel.singleton_class]
        add(HiddenThreads, ::Thread.singleton_class)
        add(PrivateConstants, Module)
        add(Ractors, ::Ractor.singleton_class) if HAS_RACTORS
        ::Process.respond_to?(:_fork) ? add(Fork, process) : add(LegacyFork, process, *kernel)
        add(Daemon, process)
        add(Wait, process, ::Process)
        add(StatusWait, ::Process::Status.singleton_class) if ::Process::Status.respond_to?(:wait)
        add(AbruptEnd, process, *kernel)
        add(Trap, ::Signal.singleton_class, *kernel)
      end

      # Whether a hook was called by a method that is written in C and named `start`, as a profiler's is. A C method is
      # recognised by having the same file and line in the backtrace as its own caller.
      def called_by_profiler?
        inner, outer = Kernel.caller_locations(2, 2)
        inner&.base_label == "start" && !inner.label.include?(" in ") && inner.path == outer&.path && inner.lineno == outer&.lineno
      end

      private

      # Installs each method of the module `hooks` in each of the `owners`.
      def add(hooks, *owners)
        owners.product(hooks.instance_methods(false)) do |owner, name|
          kept = :"#{name.to_s.delete("!")}_without_heapscope"
          owner.send(:private, owner.define_method(kept, Core.own_method(owner, name)))
          Core.replace(owner, name, hooks.instance_method(name))
        end
      end
    end

    # Leaves the agent's threads out of `Thread.list`. Otherwise `Thread.list.each(&:join)` would wait for ever.
    #
    # A profiler still gets the whole list, because vernier aborts the process when it meets a thread that it was not
    # told of.
    module HiddenThreads
      def list
        all = list_without_heapscope
        Hooks.called_by_profiler? ? all : all.grep_v(OwnThread)
      end
    end

    # Tells `Names` of each private constant, since Ruby has no way to list them.
    module PrivateConstants
      def private_constant(*names)
        result = private_constant_without_heapscope(*names)
        Names.note_private(self, names) if Core.main_ractor?
        result
      end
    end

    # Stops tracing and profiling before a Ractor starts. Allocation tracing crashes Ruby once a second Ractor runs.
    module Ractors
      def new(*arguments, **options, &block)
        HeapscopeAgent.before_ractor if Core.main_ractor?
        new_without_heapscope(*arguments, **options, &block)
      end
    end

    # Starts the agent in each forked child. From Ruby 3.1 on, forks pass through `Process._fork`.
    module Fork
      def _fork
        Profiling.across_fork { _fork_without_heapscope }.tap { |pid| HeapscopeAgent.start if pid.zero? }
      end
    end

    # The same before Ruby 3.1, which has no `_fork`.
    module LegacyFork
      def fork
        return fork_without_heapscope.tap { |pid| HeapscopeAgent.start unless pid } unless block_given?

        fork_without_heapscope do
          HeapscopeAgent.start
          yield
        end
      end
    end

    # `Process.daemon` forks without passing through the hooks above, and ends the parent without running `at_exit`.
    module Daemon
      def daemon(*arguments)
        HeapscopeAgent.ending("exec") { daemon_without_heapscope(*arguments) }.tap { HeapscopeAgent.start }
      end
    end

    # Reports the ends that skip `at_exit`, which the recorder would otherwise take for a kill.
    module AbruptEnd
      def exit!(*arguments)
        HeapscopeAgent.ending("exit!") { exit_without_heapscope(*arguments) }
      end

      def exec(*arguments)
        HeapscopeAgent.ending("exec") { exec_without_heapscope(*arguments) }
      end
    end

    # Keeps each of these waits from returning the agent's child; see `Children`. They are installed as instance methods
    # of `Process` too, for a program that includes that module.
    module Wait
      def wait(*arguments)
        Children.hide_from_wait(arguments.first) { wait_without_heapscope(*arguments) }
      end

      def waitpid(*arguments)
        Children.hide_from_wait(arguments.first) { waitpid_without_heapscope(*arguments) }
      end

      def wait2(*arguments)
        Children.hide_from_wait(arguments.first) { wait2_without_heapscope(*arguments) }
      end

      def waitpid2(*arguments)
        Children.hide_from_wait(arguments.first) { waitpid2_without_heapscope(*arguments) }
      end

      def waitall
        waitall_without_heapscope.reject { |pid, _status| Children.claim?(pid) }
      end
    end

    # The same for `Process::Status.wait`, which exists from Ruby 3.0 on.
    module StatusWait
      def wait(*arguments)
        Children.hide_from_wait(arguments.first) { wait_without_heapscope(*arguments) }
      end
    end

    # Tells `ChildSignal` what the application wants done for SIGCHLD. It also ends a profile whose signal the
    # application is about to handle.
    module Trap
      def trap(signal, *command, &block)
        return trap_without_heapscope(signal, *command, &block) unless Core.main_ractor?

        Profiling.before_trap(signal)
        is_for_children = ChildSignal::NAMES.include?(signal.to_s.delete_prefix("SIG")) && (command.size == 1 || (command.empty? && block))
        return trap_without_heapscope(signal, *command, &block) unless is_for_children

        ChildSignal.replace(command.fetch(0, block)) { |chosen| trap_without_heapscope(signal, chosen) }
      end
    end
  end
end
