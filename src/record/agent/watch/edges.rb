# frozen_string_literal: true

module HeapscopeAgent
  # Lists the references from one object to others in a form that can be followed again later: an instance variable, a
  # constant, a Hash's key and so on. `HolderPath` strings these edges together into a route to a holder.
  #
  # Only Ruby's own methods are called. None of them yields while it iterates over one of the application's Hashes,
  # since another thread that added a key meanwhile would get an exception.
  module Edges
    ARRAY = Core.table(Array, :size, :at)
    STRUCT = Core.table(Struct, :members, :to_a)
    # A bigger Hash is not looked into, and of a longer Array only this many elements are.
    MOST_ENTRIES = 2_000

    # rubocop:disable Style/CaseEquality

    # For each kind of edge: the class that its owner must have, and a lambda that reads the current value from the
    # owner and the edge's key.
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
      # Where a value cannot safely be looked up again, the edge's key is the value itself. `Edge#weakened` turns such a
      # `fixed` edge into a `weak` one, so that a watch keeps nothing alive.
      fixed: [BasicObject, ->(_, value) { value }],
      weak: [BasicObject, ->(_, reference) { reference.value }]
    }.freeze

    # One reference. `name` is its spelling in source code, such as "@items", or nil. `kind` is a key of `READERS`.
    Edge = Struct.new(:name, :kind, :key) do
      # The object that the edge leads to now, or nil if `owner` has the wrong class. It never raises.
      def read(owner)
        type, reader = READERS[kind]
        reader.call(owner, key) if type === owner
      end

      # The same edge, in a form that does not keep its value alive.
      def weakened
        kind == :fixed ? Edge.new(name, :weak, Weak.new(key)) : self
      end
    end

    class << self
      # All edges from this object that Ruby code can follow.
      def of(owner)
        of_kind(owner) + named(KERNEL[:instance_variables].bind_call(owner), :variable)
      end

      # The edge to the object at `address`, if C code holds that for `owner`, as a StringIO holds its String. A very
      # big owner is skipped.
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

      # A module's class variables, constants and closures.
      #
      # A constant's value is kept in the edge, since constants are not assigned twice and reading one again could warn.
      # Closures count because Rails keeps a `class_attribute` in the closure of a method, which it defines anew for
      # each value.
      def of_module(owner)
        singleton = Names.singleton_of(owner)
        named(MODULE[:class_variables].bind_call(owner, false), :class_variable) +
          Names.constants_of(owner).map { |name, value| Edge.new(name.to_s, :fixed, value) } +
          named(singleton ? MODULE[:instance_methods].bind_call(singleton, false) : [], :closure)
      end

      # The Proc behind a method that was made with `define_method`, or nil.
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

      # The Binding with the local variables of a Proc or a Binding, or nil. Only a block written in Ruby has one, and
      # not even that if it was made for a Ractor.
      def scope_of(owner)
        return owner if Binding === owner

        PROC[:binding].bind_call(owner) if Proc === owner && CompiledCode.of(owner)
      rescue ArgumentError
        nil
      end

      # Only Symbols and Integers are looked up again later. Looking up any other key could run the application's `hash`
      # method, so for those the edge keeps the value.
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
