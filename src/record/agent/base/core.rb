# frozen_string_literal: true

require "objspace"

# The part of heapscope that runs inside the application. README.md has a map of it.
#
# This file is loaded first. It saves Ruby's core classes and methods as they are now, so that the agent never calls
# anything that the application mocks, stubs or overrides later.
module HeapscopeAgent
  # The directory with all of the agent's files. A frame of a backtrace is the agent's own if its path begins with this.
  DIRECTORY = ::File.dirname(__dir__).freeze

  # These are copies of the core classes. In all of the agent's files, `File.rename` therefore calls the copy's method,
  # which a test's stub does not reach. `::File` is the real class.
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

  # These are the real classes. Having its own constants for them protects the agent from RSpec's `stub_const`.
  %i[Array BasicObject Binding Class Fiber Float Hash Integer Module Object Proc String Struct Symbol TracePoint].each do |name|
    const_set(name, ::Object.const_get(name))
  end

  # Helpers that find Ruby's own methods and protect them from later changes, and the agent's clocks.
  module Core
    class << self
      # Gives `type` its own copy of methods that it inherits, so that a change to its ancestors does not reach it.
      def pin(type, *names)
        names.each { |name| type.define_method(name, type.instance_method(name)) }
      end

      # A Hash from names to the unbound methods of `type`. `HASH[:size].bind_call(hash)` runs Ruby's own `size`, even
      # if the class of `hash` overrides it.
      def table(type, *names)
        names.to_h { |name| [name, type.instance_method(name)] }.freeze
      end

      # The method that `owner` itself defines, skipping those of modules that are prepended to it.
      def own_method(owner, name)
        method = MODULE[:instance_method].bind_call(owner, name)
        method = method.super_method while !same?(method.owner, owner) && method.super_method
        method
      end

      # Redefines a method as `hook`, with the same visibility. Prepending a module would be simpler, but libraries that
      # stub a method by aliasing it, as minitest does, cannot undo that on a prepended one.
      def replace(owner, name, hook)
        is_private = owner.private_method_defined?(name)
        # Defining the method as itself first keeps Ruby from warning that it is redefined.
        owner.define_method(name, own_method(owner, name))
        owner.define_method(name, hook)
        owner.send(:private, name) if is_private
      end

      def same?(one, other)
        BASIC[:equal?].bind_call(one, other)
      end

      # Seconds on a clock that never goes back. Only differences between two readings mean anything.
      def now
        Process.clock_gettime(Process::CLOCK_MONOTONIC)
      end

      def unix_ms
        Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond)
      end

      def milliseconds_since(moment)
        (1000 * (now - moment)).round
      end

      # Hooks check this first, because Ruby lets only the main Ractor read the agent's state.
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

  # Ruby's own `fork` and `trap`. A library that is named on Ruby's command line is loaded before the agent, and may
  # have prepended its hooks already.
  FORK = Core.own_method(::Process.singleton_class, ::Process.respond_to?(:_fork) ? :_fork : :fork).bind(::Process)
  TRAP = Core.own_method(::Signal.singleton_class, :trap).bind(::Signal)
  # Ruby's own `require`. RubyGems replaces it, and keeps the original under this name.
  REQUIRE = method(respond_to?(:gem_original_require, true) ? :gem_original_require : :require)
end
