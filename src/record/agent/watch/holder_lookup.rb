# frozen_string_literal: true

module HeapscopeAgent
  # The first step of a watch, for one holder: the object or objects that the dumps show to be growing. `Watcher` makes
  # one for each holder in a `survey` order.
  #
  # It finds the holder in the running process, by a `HolderPath` for each of its objects. Then it provides the `clues`
  # from which `record/watch_plan.rs` picks the lines to watch, and a `SizeReader`. It keeps the application's objects
  # alive, so it must be dropped once it has provided those.
  class HolderLookup
    MOST_FRAMES = 1_000

    # Looks up all the holders of an order. They share one search, so the heap is walked only once for each class.
    def self.all(holders)
      SizeReader.learn_types
      lookups = holders.map { |holder| new(**holder) }
      search = AddressSearch.new(lookups.flat_map(&:steps))
      lookups.each { |lookup| lookup.find(search) }
    end

    # The keywords are the fields of `SurveyedHolder` in `record/protocol.rs`. `kind` says how the holder grows, `link`
    # is the class of a chain's links, and `trails` has the path to each of its objects.
    def initialize(kind:, link:, trails:)
      @kind = kind
      @link = link
      @thread = nil
      @paths = trails.map { |path| HolderPath.new(path.fetch(:steps).map { |step| HolderPath::Step.new(**step) }, path.fetch(:member)) }
    end

    def steps
      @paths.flat_map(&:steps)
    end

    # Finds the routes to the holder. If none has a named edge, the holder may be in a thread's local variable, so the
    # thread on its path is noted too.
    def find(search)
      @routes = @paths.filter_map { |path| path.route(search) }
      @routes = @routes.flat_map { |route| links_from(route) } if @kind == "chain"
      thread = steps.find { |step| step.class_name == "Thread" } if @routes.none? { |route| route.edges.any?(&:name) }
      @thread = search.find(thread)&.first if thread
    end

    # Returns nil for a holder that has no size to read. Every run of a line that writes to it then counts as a store.
    def size_reader
      case @kind
      when "collection" then SizeReader.of_collections(@routes.map(&:weakened))
      when "table" then SizeReader.of_tables(@routes.map { |route| Weak.new(route.found) })
      when "chain" then SizeReader.of_links(@routes.map(&:weakened))
      when "threads" then SizeReader.of_threads
      end
    end

    # The fields of `HolderClues` in `record/protocol.rs`. The names nearest to the holder come first. `frames` is the
    # backtrace of a thread that has the holder in a local variable.
    def clues
      named = @routes.flat_map { |route| route.edges.zip(route.owners).reverse }.select { |edge, _| edge.name }.uniq { |edge, _| edge.name }
      { is_found: @kind == "threads" || @routes.any?,
        names: named.map { |edge, owner| { name: edge.name, owner: Names.class_name(owner), files: Code.files_of(owner) } },
        files: @routes.first(4).flat_map { |route| Code.files_of(route.found) }.uniq,
        default_blocks: default_blocks, frames: Code.places(Code.frames(@thread ? Threads.locations(@thread, MOST_FRAMES) : [])) }
    end

    private

    # Where the default blocks of the Hashes on the routes begin. Such a Hash can store into itself when it is merely
    # read.
    def default_blocks
      hashes = @routes.flat_map { |route| route.owners + [route.found] }.grep(Hash)
      places = hashes.filter_map { |hash| HASH[:default_proc].bind_call(hash) }.filter_map { |block| Code.source_of(block) }
      places.uniq.map { |file, line| { file: Code.real(file), line: line } }
    end

    # Extends a route to the owner of a chain by each edge that leads to one of its links.
    def links_from(route)
      Edges.of(route.found).map { |edge| route.through(edge) }.select { |it| Names.class_name(it.found) == @link }.first(8)
    end
  end
end
