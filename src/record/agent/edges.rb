# frozen_string_literal: true

module HeapscopeAgent
  # The references of an object that Ruby code knows by a name, and can follow again later.
  # Only core methods are called, and none that iterates over the application's Hash, which would forbid it new keys.
  module Edges
    # `name` is as it stands in source code, or nil. `reader` gives today's value from the owner, and never raises.
    Edge = Struct.new(:name, :reader)

    HASH = %i[size to_a fetch default_proc].to_h { |name| [name, Hash.instance_method(name)] }.freeze
    ARRAY = %i[size at].to_h { |name| [name, Array.instance_method(name)] }.freeze
    STRUCT_TO_A = Struct.instance_method(:to_a)
    MOST_ENTRIES = 2_000

    # rubocop:disable Style/CaseEquality
    class << self
      def of(owner)
        own_kind(owner) + KERNEL[:instance_variables].bind_call(owner).map do |name|
          Edge.new(name.to_s, ->(it) { KERNEL[:instance_variable_get].bind_call(it, name) })
        end
      rescue StandardError
        []
      end

      # What C code holds for an object, as a StringIO holds its String.
      def unnamed(owner, address)
        held = ObjectSpace.memsize_of(owner) > 64 * MOST_ENTRIES ? [] : ObjectSpace.reachable_objects_from(owner).to_a
        held.select { |value| Names.address(value) == address }.map { |value| edge(nil, BasicObject) { value } }
      end

      def of_globals
        global_variables.grep_v(Names::SPECIAL_GLOBALS).map do |name|
          Edge.new(name.to_s, eval("->(_) { #{name} if defined?(#{name}) }")) # rubocop:disable Security/Eval, Style/EvalWithLocation
        end
      end

      private

      def own_kind(owner)
        case owner
        when Module then of_module(owner) + of_methods(owner)
        when Thread then of_thread(owner)
        when Proc, Binding then of_scope(owner)
        when Hash then of_hash(owner)
        when Array then of_array(owner)
        when Struct then owner.members.map.with_index { |name, at| edge(name, Struct) { |it| STRUCT_TO_A.bind_call(it)[at] } }
        else []
        end
      end

      def edge(name, type)
        Edge.new(name&.to_s, ->(it) { yield it if type === it })
      end

      def of_module(owner)
        variables = MODULE[:class_variables].bind_call(owner, false).map do |name|
          edge(name, Module) do |it|
            MODULE[:class_variable_get].bind_call(it, name) if MODULE[:class_variable_defined?].bind_call(it, name)
          end
        end
        # A constant is not assigned twice, and reading one again could warn.
        variables + Names.constants_of(owner).map { |name, value| edge(name, Module) { value } }
      end

      # Rails keeps a `class_attribute` in the closure of a method, which it defines anew for each value.
      def of_methods(owner)
        singleton = Names.singleton_of(owner) or return []
        MODULE[:instance_methods].bind_call(singleton, false).map { |name| edge(name, Module) { closure_of(singleton, name) } }
      end

      def closure_of(owner, name)
        return unless MODULE[:method_defined?].bind_call(owner, name)

        method = MODULE[:instance_method].bind_call(owner, name)
        entries = ObjectSpace.reachable_objects_from(method).grep(ObjectSpace::InternalObjectWrapper)
        entries.flat_map { |it| it.type == :T_IMEMO ? ObjectSpace.reachable_objects_from(it).grep(Proc) : [] }.first
      end

      def of_thread(thread)
        thread.keys.map { |key| edge(key.inspect, Thread) { |it| it[key] } } +
          thread.thread_variables.map { |key| edge(key.inspect, Thread) { |it| it.thread_variable_get(key) } }
      end

      # Only the scope of a block written in Ruby can be looked into.
      def of_scope(owner)
        scope_of(owner)&.local_variables.to_a.map do |name|
          edge(name, Kernel) { |it| scope_of(it)&.then { |scope| scope.local_variable_get(name) if scope.local_variable_defined?(name) } }
        end
      end

      def scope_of(owner)
        return owner if Binding === owner

        owner.binding if Proc === owner && RubyVM::InstructionSequence.of(owner)
      end

      # Another key would run the application's `hash` method, so its value is kept as it is now.
      def of_hash(hash)
        return [] if HASH[:size].bind_call(hash) > MOST_ENTRIES

        HASH[:to_a].bind_call(hash).map do |key, value|
          next edge(nil, Hash) { value } unless Symbol === key || Integer === key

          edge((key.inspect if Symbol === key), Hash) { |it| HASH[:fetch].bind_call(it, key, nil) }
        end
      end

      def of_array(array)
        Array.new([ARRAY[:size].bind_call(array), MOST_ENTRIES].min) { |at| edge(nil, Array) { |it| ARRAY[:at].bind_call(it, at) } }
      end
    end
    # rubocop:enable Style/CaseEquality
  end
end
