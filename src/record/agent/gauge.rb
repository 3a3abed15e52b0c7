# frozen_string_literal: true

module HeapscopeAgent
  # Reads a number that rises when a holder takes something in. The application's threads call `read`, so it runs none of
  # their code, changes nothing and never raises.
  class Gauge
    SIZES = [Array, Hash, Thread::Queue].to_h { |type| [type, type.instance_method(:size)] }
                                        .merge(String => String.instance_method(:bytesize)).to_a.freeze
    # Classes that may not be loaded, and keep their contents out of sight of Ruby code.
    OPAQUE = %i[StringIO Set].freeze
    # Listing this many names takes about as long as one event of a watch.
    NAMES_PER_EVENT = 20

    class << self
      def size_of(object)
        (@sizes || SIZES).each { |type, size| return size.bind_call(object) if type === object } # rubocop:disable Style/CaseEquality
        0
      end

      def learn_types
        types = OPAQUE.filter_map { |name| Object.const_get(name) if !Object.autoload?(name) && Object.const_defined?(name) }
        sizes = types.map { |type| [type, type.instance_method(:size)] }
        @sizes = SIZES + sizes.reject { |_, size| size.source_location }
      end

      def of_collections(routes)
        new(routes.size) { routes.sum { |route| size_of(route.value) } }
      end

      # Of modules, threads or instances that gain methods, constants or variables.
      def of_tables(routes)
        new(1 + routes.sum { |route| names_in(route.found) } / NAMES_PER_EVENT) { routes.sum { |route| names_in(route.found) } }
      end

      # A chain grows where a variable of its owner gets another link.
      def of_links(routes)
        links = routes.map(&:value)
        changes = 0
        new(routes.size) do
          routes.each_with_index do |route, index|
            changes += 1 unless SAME.bind_call(links[index], (links[index] = route.value))
          end
          changes
        end
      end

      def of_threads
        new(1 + Thread.list.size / NAMES_PER_EVENT) { Original::THREADS.call.size }
      end

      private

      def names_in(owner)
        own = case owner
              when Module then methods_in(owner) + methods_in(Names.singleton_of(owner)) + contents_of(owner)
              when Thread then owner.keys.size + owner.thread_variables.size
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

    SAME = BasicObject.instance_method(:equal?)

    # `cost` is that of one reading, in events.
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
