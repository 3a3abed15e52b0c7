# story: Every query's duration is appended as an integer to one array per route, so six arrays grow in place and no new object survives.
# leaks: true
# single_dump: false
# holder: Timings
require "web"

class Timings
  @@samples = Hash.new { |routes, path| routes[path] = [] } # <- site and holder

  def self.record(path, microseconds)
    @@samples[path] << microseconds
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  (20 + Web.rand(40)).times { Timings.record(request.path, 200 + Web.popular(90_000)) }
end
