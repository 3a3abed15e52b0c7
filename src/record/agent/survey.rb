# frozen_string_literal: true

module HeapscopeAgent
  # The first half of a watch, for one holder: finds it, and gives the clues from which heapscope picks the lines to watch.
  # `record/watcher.rs` writes the order and reads the clues.
  class Survey
    # One for each `holder` line and the lines after it.
    def self.all(order)
      Gauge.learn_types
      surveys = order.slice_before { |kind, *| kind == "holder" }.map { |(_, *holder), *trails| new(*holder, trails) }
      search = Search.new(surveys.flat_map(&:steps))
      surveys.each { |survey| survey.find(search) }
    end

    # `link` is the class of a chain's links.
    def initialize(kind, link, trails)
      @kind = kind
      @link = link
      @trails = trails.map do |_, member, *steps|
        Trail.new(steps.each_slice(3).map { |address, length, name| Trail::Step.new(address, length.to_i, name) }, member)
      end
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
      when "collection" then Gauge.of_collections(@routes)
      when "table" then Gauge.of_tables(@routes)
      when "chain" then Gauge.of_links(@routes)
      when "threads" then Gauge.of_threads
      end
    end

    # Names nearest to the holder first. `frames` are those of a thread that has the holder in a local variable.
    def clues
      named = @routes.flat_map { |route| route.edges.zip(route.owners).reverse }.select { |edge, _| edge.name }.uniq { |edge, _| edge.name }
      { is_found: @kind == "threads" || @routes.any?,
        names: named.map { |edge, owner| { name: edge.name, owner: Names.class_name(owner), files: Code.files_of(owner) } },
        files: @routes.first(4).flat_map { |route| Code.files_of(route.found) }.uniq,
        default_blocks: default_blocks, frames: Code.places(@thread&.backtrace_locations.to_a) }
    end

    private

    # A Hash with a block stores into itself when it is read.
    def default_blocks
      hashes = @routes.flat_map { |route| route.owners + [route.found] }.grep(Hash)
      places = hashes.filter_map { |hash| Edges::HASH[:default_proc].bind_call(hash)&.source_location }
      places.uniq.map { |file, line| { file: Code.real(file), line: line } }
    end

    def links_from(route)
      Edges.of(route.found).map { |edge| route.through(edge) }.select { |it| Names.class_name(it.found) == @link }.first(8)
    end
  end
end
