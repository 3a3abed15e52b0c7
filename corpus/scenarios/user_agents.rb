# story: A cache has a young and an old table; when the young one is full it becomes the old one, and the old one is dropped.
# leaks: false
# single_dump: true
require "web"

class AgentParser
  Agent = Struct.new(:family, :version)

  def initialize
    @current = {}
    @previous = {}
  end

  def parse(header)
    rotate if @current.size >= 1_040 && !@current.key?(header)
    @current[header] ||= @previous[header] || Agent.new(*header.split("/"))
  end

  private

  def rotate
    @previous = @current
    @current = {}
  end
end

AGENTS = AgentParser.new

Harness.serve(6_000) do |i|
  Web.request(i)
  AGENTS.parse("Browser #{i % 7}/#{i + 100_000}.0") unless i % 6 == 0
  AGENTS.parse("Crawler/#{i % 40}.0")
end
