# frozen_string_literal: true

module HeapscopeAgent
  # Finds an object of the last dump in the running process, for `HolderLookup`, by following the dump's path to it
  # through `Edges`.
  #
  # Following the path reveals the names of the variables on the way. It also finds the current holder if the
  # application has replaced it since the dump, as `@all += [item]` does.
  class HolderPath
    # One object on the path, as the dump had it. `length` is that of a collection or a String.
    Step = Struct.new(:address, :length, :class_name, keyword_init: true) # rubocop:disable Lint/StructNewOverride

    # What a watch keeps of a `Route`: enough to follow it again, and nothing that keeps an object alive. `value` is the
    # object that it leads to now.
    WeakRoute = Struct.new(:anchor, :edges) do
      def value
        edges.inject(anchor.value) { |owner, edge| edge.read(owner) }
      end
    end

    # A chain of `edges` from the object `anchor` to the object `found`. `owners` has the object that each edge starts
    # from. It keeps all of those alive, so it is used only during the search.
    Route = Struct.new(:anchor, :edges, :owners, :found) do
      def self.at(object)
        new(object, [], [], object)
      end

      def through(edge)
        Route.new(anchor, edges + [edge], owners + [found], edge.read(found))
      end

      def weakened
        WeakRoute.new(Weak.new(anchor), edges.map(&:weakened))
      end
    end

    MOST_ROUTES = 100

    # `steps` run from a root to the holder. `member` is the address of one object in the holder, or nil. A replacement
    # of the holder is recognised by containing it.
    def initialize(steps, member)
      @steps = steps
      @member = member
    end

    attr_reader :steps

    # A route to the holder, or nil. It starts from a global variable if it can, and otherwise from the earliest step
    # that leads there. `search` is an `AddressSearch`.
    def route(search)
      from_globals = follow(Edges.of_globals.map { |edge| Route.at(nil).through(edge) }, @steps)
      from_globals || @steps.each_index.lazy.filter_map do |index|
        search.find(@steps[index])&.then { |start| follow([Route.at(start.first)], @steps.drop(index)) }
      end.first
    end

    private

    # Extends the routes step by step, and returns one that ends at the holder or at its replacement.
    def follow(routes, steps)
      routes = steps.drop(1).inject(matching(routes, steps.first)) do |above, step|
        named = matching(above.flat_map { |route| Edges.of(route.found).map { |edge| route.through(edge) } }, step)
        named.empty? ? above.first(1).flat_map { |route| Edges.unnamed(route.found, step.address).map { |it| route.through(it) } } : named
      end
      routes.find { |route| Names.address(route.found) == steps.last.address || replacement?(route.found) }
    end

    # The route that leads to the step's very object, or failing that, those that lead to objects of its class.
    def matching(routes, step)
      same = routes.find { |route| Names.address(route.found) == step.address }
      same ? [same] : routes.select { |route| Names.class_name(route.found) == step.class_name }.first(MOST_ROUTES)
    end

    # Whether the object seems to have replaced the holder: it is at least as long, and contains the known member.
    def replacement?(object)
      length = @steps.last.length
      return false unless length.positive? && SizeReader.size_of(object) >= length

      @member.nil? || ObjectSpace.reachable_objects_from(object).any? { |held| Names.address(held) == @member }
    end
  end

  # Finds objects of the last dump by their addresses, for `HolderPath`. It walks the heap once for each class.
  class AddressSearch
    # A walk reads at most this many addresses. Each is a new String, and millions of those would make the heap grow for
    # good.
    MOST_ADDRESSES = 200_000

    def initialize(steps)
      @wanted = steps.group_by(&:class_name)
      @found = {}
    end

    # The step's object wrapped in an Array, or nil if it was not found.
    def find(step)
      (@found[step.class_name] ||= instances(step.class_name))[step.address]
    end

    private

    # A Hash from the wanted addresses of this class to the results of `find`. Objects that are under half as long as
    # the shortest wanted one are skipped without reading their address.
    def instances(class_name)
      addresses = @wanted[class_name].to_h { |step| [step.address, nil] }
      shortest, longest = @wanted[class_name].map { |step| step.length / 2 }.minmax
      type = ObjectSpace.each_object(Class).find { |it| MODULE[:name].bind_call(it) == class_name } or return addresses
      read = 0
      ObjectSpace.each_object(type) do |object|
        next unless shortest.zero? || SizeReader.size_of(object) >= shortest
        break if (read += 1) > MOST_ADDRESSES

        # When half of the limit is used up, the rest is spent on finding the longest object, since that is the holder.
        shortest = longest if read == MOST_ADDRESSES / 2
        address = Names.address(object)
        addresses[address] = [object] if addresses.key?(address)
      end
      addresses
    end
  end
end
