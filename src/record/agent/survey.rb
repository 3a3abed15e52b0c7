# frozen_string_literal: true

module HeapscopeAgent
  # The first half of a watch, for one holder: finds it, and gives the clues from which heapscope picks the lines to watch.
  # It holds the application's objects, so it lives only until it has given those clues and a gauge.
  class Survey
    MOST_FRAMES = 1_000

    def self.all(holders)
      Gauge.learn_types
      surveys = holders.map { |holder| new(**holder) }
      search = Search.new(surveys.flat_map(&:steps))
      surveys.each { |survey| survey.find(search) }
    end

    # `link` is the class of a chain's links.
    def initialize(kind:, link:, trails:)
      @kind = kind
      @link = link
      @thread = nil
      @trails = trails.map { |trail| Trail.new(trail.fetch(:steps).map { |step| Trail::Step.new(**step) }, trail.fetch(:member)) }
    end

    def steps
      @trails.flat_map(&:steps)
    end

    def find(search)
      @routes = @trails.filter_map { |trail| trail.route(search) }
      @routes = @routes.flat_map { |route| links_from(route) } if @kind == "chain"
      thread = steps.find { |step| step.class_name == "Thread" } if @routes.none? { |route| route.edges.any?(&:name) }
      @thread = search.find(thread)&.first if thread
    end

    # nil where each run of a line is a store, and there is nothing to measure.
    def gauge
      case @kind
      when "collection" then Gauge.of_collections(@routes.map(&:lead))
      when "table" then Gauge.of_tables(@routes.map { |route| Weak.new(route.found) })
      when "chain" then Gauge.of_links(@routes.map(&:lead))
      when "threads" then Gauge.of_threads
      end
    end

    # Names nearest to the holder first. `frames` are those of a thread that has the holder in a local variable.
    def clues
      named = @routes.flat_map { |route| route.edges.zip(route.owners).reverse }.select { |edge, _| edge.name }.uniq { |edge, _| edge.name }
      { is_found: @kind == "threads" || @routes.any?,
        names: named.map { |edge, owner| { name: edge.name, owner: Names.class_name(owner), files: Code.files_of(owner) } },
        files: @routes.first(4).flat_map { |route| Code.files_of(route.found) }.uniq,
        default_blocks: default_blocks, frames: Code.places(Code.frames(@thread ? Threads.locations(@thread, MOST_FRAMES) : [])) }
    end

    private

    # A Hash with a block stores into itself when it is read.
    def default_blocks
      hashes = @routes.flat_map { |route| route.owners + [route.found] }.grep(Hash)
      places = hashes.filter_map { |hash| HASH[:default_proc].bind_call(hash) }.filter_map { |block| Code.source_of(block) }
      places.uniq.map { |file, line| { file: Code.real(file), line: line } }
    end

    def links_from(route)
      Edges.of(route.found).map { |edge| route.through(edge) }.select { |it| Names.class_name(it.found) == @link }.first(8)
    end
  end
end
