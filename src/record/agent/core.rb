# frozen_string_literal: true

require "objspace"

# The part of `heapscope record` that runs inside the application. This file keeps Ruby's core as it was when the agent was
# loaded, so that nothing which the application mocks, stubs or overrides later is called by the agent.
module HeapscopeAgent
  # These are copies. In all of the agent's files `File.rename` therefore means the copy's method, and `::File` the real class.
  Dir = ::Dir.clone
  File = ::File.clone
  GC = ::GC.clone
  Kernel = ::Kernel.clone
  Marshal = ::Marshal.clone
  Mutex = ::Mutex.clone
  ObjectSpace = ::ObjectSpace.clone
  Process = ::Process.clone
  Signal = ::Signal.clone
  Thread = ::Thread.clone
  Warning = ::Warning.clone
  CompiledCode = RubyVM::InstructionSequence.clone
  HAS_RACTORS = Object.const_defined?(:Ractor)
  Ractor = ::Ractor.clone if HAS_RACTORS

  # These are the real classes, under names that `stub_const` does not reach.
  %i[Array BasicObject Binding Class Fiber Float Hash Integer Module Object Proc String Struct Symbol TracePoint].each do |name|
    const_set(name, ::Object.const_get(name))
  end

  # Finds Ruby's own methods, and protects them from later changes.
  module Core
    class << self
      # Gives `type` its own copy of methods that it inherits, so that a change to its ancestors does not reach it.
      def pin(type, *names)
        names.each { |name| type.define_method(name, type.instance_method(name)) }
      end

      # Methods of `type` by their names, to be called with `bind_call` on objects that may have overridden them.
      def table(type, *names)
        names.to_h { |name| [name, type.instance_method(name)] }.freeze
      end

      # The method that `owner` itself has, and not that of a module which is prepended to it.
      def own_method(owner, name)
        method = MODULE[:instance_method].bind_call(owner, name)
        method = method.super_method while !same?(method.owner, owner) && method.super_method
        method
      end

      # Puts `hook` in the place of a method. A prepended module would be simpler, but libraries that stub a method by
      # aliasing it, as minitest does, cannot undo that on a prepended one.
      def replace(owner, name, hook)
        is_private = owner.private_method_defined?(name)
        # After a method is defined as itself, Ruby does not warn that it is redefined.
        owner.define_method(name, own_method(owner, name))
        owner.define_method(name, hook)
        owner.send(:private, name) if is_private
      end

      def same?(one, other)
        BASIC[:equal?].bind_call(one, other)
      end

      # In seconds, from any origin.
      def now
        Process.clock_gettime(Process::CLOCK_MONOTONIC)
      end

      def unix_ms
        Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond)
      end

      def milliseconds_since(moment)
        (1000 * (now - moment)).round
      end

      # Only the main Ractor may look at the agent's state.
      def main_ractor?
        !HAS_RACTORS || Ractor.current == MAIN_RACTOR
      end
    end
  end

  Core.pin(File.singleton_class, :binread, :binwrite, :for_fd, :new, :select)
  Core.pin(File, :close, :fcntl, :fileno, :flush, :reopen, :sync=, :write, :write_nonblock)

  BASIC = Core.table(BasicObject, :equal?, :__id__)
  KERNEL = Core.table(::Kernel, :to_s, :class, :instance_variables, :instance_variable_get)
  MODULE = Core.table(Module, :name, :ancestors, :constants, :autoload?, :const_defined?, :const_get, :class_variables,
                      :class_variable_defined?, :class_variable_get, :instance_methods, :private_instance_methods, :instance_method,
                      :method_defined?, :private_method_defined?, :singleton_class?, :<=, :const_source_location)
  HASH = Core.table(Hash, :size, :to_a, :fetch, :default_proc)
  PROC = Core.table(Proc, :binding, :source_location)
  NEW_TRACE_POINT = TracePoint.method(:new)
  MAIN_RACTOR = (Ractor.current if HAS_RACTORS)

  # A library that is named on Ruby's command line is loaded before the agent, and may have hooked these already.
  FORK = Core.own_method(::Process.singleton_class, ::Process.respond_to?(:_fork) ? :_fork : :fork).bind(::Process)
  TRAP = Core.own_method(::Signal.singleton_class, :trap).bind(::Signal)
  # RubyGems keeps Ruby's own under this name.
  REQUIRE = method(respond_to?(:gem_original_require, true) ? :gem_original_require : :require)
end
