# story: Once a feature is switched on part-way through, each job subscribes a method to a bus and unsubscribes a fresh proc that matches nothing; separately, a lock table gains a mutex per order.
# leaks: true
# single_dump: true
# holder: Bus
# holder 2: Locks
require "web"

module Bus
  @listeners = Hash.new { |all, topic| all[topic] = [] } # <- holder

  def self.subscribe(topic, &listener)
    @listeners[topic] << listener
  end

  def self.unsubscribe(topic, &listener)
    @listeners[topic].reject! { |known| known.equal?(listener) }
  end
end

module Locks
  @guard = Mutex.new
  @by_name = {} # <- holder 2

  def self.hold(name, &work)
    @guard.synchronize { @by_name[name] ||= Mutex.new }.synchronize(&work) # <- site 2
  end
end

class PointsJob
  def initialize(items)
    @points = items.map { |item| "#{item['sku']}: #{item['qty'] * 10} points" } # <- site
  end

  def perform
    Bus.subscribe(:shutdown, &method(:interrupt)) # <- site
    @points.sum(&:bytesize) unless @interrupted
  ensure
    Bus.unsubscribe(:shutdown, &method(:interrupt))
  end

  def interrupt
    @interrupted = true
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  next unless request.path == "/orders"

  Locks.hold("order:#{i}") do # <- site 2
    PointsJob.new(request.params["items"]).perform if i > 2_600 # <- site
  end
end
