# frozen_string_literal: true

module HeapscopeAgent
  # The references of an object that Ruby code knows by a name, and can follow again later.
  # Only core methods are called, and none that iterates over the application's Hash, which would forbid it new keys.
  module Edges
    ARRAY = Core.table(Array, :size, :at)
    STRUCT = Core.table(Struct, :members, :to_a)
    MOST_ENTRIES = 2_000

    # rubocop:disable Style/CaseEquality

    # For each kind of edge, the class that its owner must have, and how to read today's value from the owner and the edge's key.
    READERS = {
      variable: [BasicObject, ->(owner, name) { KERNEL[:instance_variable_get].bind_call(owner, name) }],
      class_variable: [Module, lambda { |owner, name|
        MODULE[:class_variable_get].bind_call(owner, name) if MODULE[:class_variable_defined?].bind_call(owner, name)
      }],
      closure: [Module, ->(owner, name) { closure_of(Names.singleton_of(owner), name) }],
      fiber_local: [::Thread, ->(thread, key) { THREAD[:[]].bind_call(thread, key) }],
      thread_variable: [::Thread, ->(thread, key) { THREAD[:thread_variable_get].bind_call(thread, key) }],
      local: [BasicObject, lambda { |owner, name|
        scope = scope_of(owner)
        scope.local_variable_get(name) if scope&.local_variable_defined?(name)
      }],
      entry: [Hash, ->(hash, key) { HASH[:fetch].bind_call(hash, key, nil) }],
      element: [Array, ->(array, index) { ARRAY[:at].bind_call(array, index) }],
      member: [Struct, ->(struct, index) { STRUCT[:to_a].bind_call(struct)[index] }],
      global: [BasicObject, ->(_, getter) { getter.call }],
      # A value that cannot safely be looked up again is itself the key: at first as it is, and in a watch through a `Weak`.
      fixed: [BasicObject, ->(_, value) { value }],
      weak: [BasicObject, ->(_, reference) { reference.value }]
    }.freeze

    # `name` is as it stands in source code, or nil.
    Edge = Struct.new(:name, :kind, :key) do
      # Never raises.
      def read(owner)
        type, reader = READERS[kind]
        reader.call(owner, key) if type === owner
      end

      def weakened
        kind == :fixed ? Edge.new(name, :weak, Weak.new(key)) : self
      end
    end

    class << self
      def of(owner)
        of_kind(owner) + named(KERNEL[:instance_variables].bind_call(owner), :variable)
      end

      # What C code holds for an object, as a StringIO holds its String.
      def unnamed(owner, address)
        held = ObjectSpace.memsize_of(owner) > 64 * MOST_ENTRIES ? [] : ObjectSpace.reachable_objects_from(owner).to_a
        held.select { |value| Names.address(value) == address }.map { |value| Edge.new(nil, :fixed, value) }
      end

      def of_globals
        Names.globals.map { |name, getter| Edge.new(name.to_s, :global, getter) }
      end

      private

      def of_kind(owner)
        case owner
        when Module then of_module(owner)
        when ::Thread then of_thread(owner)
        when Proc, Binding then named(scope_of(owner)&.local_variables.to_a.grep_v(/\A_\d\z/), :local)
        when Hash then of_hash(owner)
        when Array then Array.new([ARRAY[:size].bind_call(owner), MOST_ENTRIES].min) { |index| Edge.new(nil, :element, index) }
        when Struct then STRUCT[:members].bind_call(owner).map.with_index { |name, index| Edge.new(name.to_s, :member, index) }
        else []
        end
      end

      def named(names, kind)
        names.map { |name| Edge.new(name.to_s, kind, name) }
      end

      # A constant is not assigned twice, and reading one again could warn.
      # Rails keeps a `class_attribute` in the closure of a method, which it defines anew for each value.
      def of_module(owner)
        singleton = Names.singleton_of(owner)
        named(MODULE[:class_variables].bind_call(owner, false), :class_variable) +
          Names.constants_of(owner).map { |name, value| Edge.new(name.to_s, :fixed, value) } +
          named(singleton ? MODULE[:instance_methods].bind_call(singleton, false) : [], :closure)
      end

      def closure_of(owner, name)
        return unless owner && MODULE[:method_defined?].bind_call(owner, name)

        method = MODULE[:instance_method].bind_call(owner, name)
        entries = ObjectSpace.reachable_objects_from(method).grep(ObjectSpace::InternalObjectWrapper)
        entries.flat_map { |it| it.type == :T_IMEMO ? ObjectSpace.reachable_objects_from(it).grep(Proc) : [] }.first
      end

      def of_thread(thread)
        THREAD[:keys].bind_call(thread).map { |key| Edge.new(key.inspect, :fiber_local, key) } +
          THREAD[:thread_variables].bind_call(thread).map { |key| Edge.new(key.inspect, :thread_variable, key) }
      end

      # Only the scope of a block written in Ruby can be looked into, and not even that if it was made for a Ractor.
      def scope_of(owner)
        return owner if Binding === owner

        PROC[:binding].bind_call(owner) if Proc === owner && CompiledCode.of(owner)
      rescue ArgumentError
        nil
      end

      # Looking up another key would run the application's `hash` method.
      def of_hash(hash)
        return [] if HASH[:size].bind_call(hash) > MOST_ENTRIES

        HASH[:to_a].bind_call(hash).map do |key, value|
          Symbol === key || Integer === key ? Edge.new((key.inspect if Symbol === key), :entry, key) : Edge.new(nil, :fixed, value)
        end
      end
    end
    # rubocop:enable Style/CaseEquality
  end
end
