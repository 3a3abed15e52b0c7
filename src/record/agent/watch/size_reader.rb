# frozen_string_literal: true

module HeapscopeAgent
  # Reads a number that rises whenever a holder takes something in, such as the size of an Array. `HolderLookup` makes
  # one for each watched holder, and `Tracker` reads it at every watched line.
  #
  # The application's threads call `read`, so it runs none of the application's code, changes nothing and never raises.
  class SizeReader
    SIZES = { Array => :size, Hash => :size, ::Thread::Queue => :size, String => :bytesize }
            .map { |type, name| [type, type.instance_method(name)] }.freeze
    # Collections that may not be loaded, and whose contents Ruby code cannot reach when they are written in C.
    OPAQUE = %i[StringIO Set].freeze
    # Listing this many names takes about as long as one TracePoint event, which is the unit of `cost`.
    NAMES_PER_EVENT = 20

    @sizes = SIZES

    class << self
      # The length of a collection or a String, and 0 for any other object.
      def size_of(object)
        @sizes.each { |type, size| return size.bind_call(object) if type === object } # rubocop:disable Style/CaseEquality
        0
      end

      # Teaches `size_of` those of the `OPAQUE` classes that are loaded and whose `size` is written in C.
      def learn_types
        types = OPAQUE.map { |name| Names.loaded_constant(Object, name) }.grep(Class)
        sizes = types.map { |type| [type, MODULE[:instance_method].bind_call(type, :size)] }
        @sizes = SIZES + sizes.reject { |_, size| size.source_location }
      end

      # A reader for the total size of the collections that these `HolderPath::WeakRoute`s lead to.
      def of_collections(routes)
        new(routes.size) { routes.sum { |route| size_of(route.value) } }
      end

      # A reader for modules, threads or objects that grow by gaining methods, constants or variables. Each owner is a
      # `Weak`.
      def of_tables(owners)
        new(1 + owners.sum { |owner| names_in(owner.value) } / NAMES_PER_EVENT) { owners.sum { |owner| names_in(owner.value) } }
      end

      # A reader for a linked list or a tree. It counts how often one of the routes leads to a different link than
      # before, as after `@head = Node.new(@head)`. Links are compared by address, so that none is kept alive.
      def of_links(routes)
        links = routes.map { |route| Names.address(route.value) }
        changes = 0
        new(routes.size) do
          routes.each_with_index do |route, index|
            changes += 1 unless links[index] == (links[index] = Names.address(route.value))
          end
          changes
        end
      end

      def of_threads
        new(1 + Thread.list.size / NAMES_PER_EVENT) { Thread.list.size }
      end

      private

      def names_in(owner)
        own = case owner
              when Module then methods_in(owner) + methods_in(Names.singleton_of(owner)) + contents_of(owner)
              when ::Thread then THREAD[:keys].bind_call(owner).size + THREAD[:thread_variables].bind_call(owner).size
              else 0
              end
        own + KERNEL[:instance_variables].bind_call(owner).size
      end

      def methods_in(owner)
        return 0 unless owner

        MODULE[:instance_methods].bind_call(owner, false).size + MODULE[:private_instance_methods].bind_call(owner, false).size
      end

      def contents_of(owner)
        MODULE[:constants].bind_call(owner, false).size + MODULE[:ancestors].bind_call(owner).size
      end
    end

    # `cost` is the time of one reading, in TracePoint events. `Tracker` takes it from the watch's budget.
    def initialize(cost, &reading)
      @cost = cost
      @reading = reading
    end

    attr_reader :cost

    def read
      @reading.call
    end
  end
end
