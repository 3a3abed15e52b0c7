# frozen_string_literal: true

module HeapscopeAgent
  # Refers to one of the application's objects without keeping it alive. `value` is nil once the object has been
  # collected. A watch uses it for everything that it must find again.
  class Weak
    # There are two implementations. Older Rubies' WeakMap puts a finalizer on the object, and Ruby 4.0 deprecates
    # finding an object by its id.
    if RUBY_VERSION.to_i >= 4
      def initialize(object)
        @map = ObjectSpace::WeakMap.new
        @map[0] = object
      end

      def value
        @map[0]
      end
    else
      def initialize(object)
        @id = BASIC[:__id__].bind_call(object)
      end

      def value
        ObjectSpace._id2ref(@id)
      rescue RangeError
        nil
      end
    end
  end
end
