# story: A rate limiter counts under keys that contain the time window and never repeat, and drops whole windows once they are five behind.
# leaks: false
# single_dump: true
require "web"

class Throttle
  Tally = Struct.new(:hits, :last_path)

  def initialize(period:, history:)
    @period = period
    @history = history
    @windows = {}
  end

  def allow?(request, now)
    window = now / @period
    @windows.delete_if { |number, _| number <= window - @history }
    tallies = (@windows[window] ||= {})
    tally = (tallies["req/ip:#{window}:10.0.#{request.user_id / 250}.#{request.user_id % 250}"] ||= Tally.new(0))
    tally.last_path = "GET #{request.path}"
    (tally.hits += 1) <= 20
  end
end

$throttle = Throttle.new(period: 220, history: 5)

Harness.serve(6_000) do |i|
  $throttle.allow?(Web.request(i), i)
end
