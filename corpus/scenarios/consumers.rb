# story: Each worker thread fills a fiber-local identity map, but retires after 375 jobs and is replaced, and its map goes with it.
# leaks: false
# single_dump: false
require "web"

class Consumer
  Account = Struct.new(:name, :last_page)

  def initialize(quota)
    @quota = quota
    @inbox = Queue.new
    @done = Queue.new
    @thread = Thread.new { quota.times { @done << work(@inbox.pop) } }
  end

  def run(id)
    @inbox << id
    @done.pop
    @thread.join if (@quota -= 1).zero?
  end

  def retired?
    @quota.zero?
  end

  private

  def work(id)
    request = Web.request(id)
    accounts = (Thread.current[:identity_map] ||= {})
    accounts[id] = Account.new("Account #{request.user_id}", request.body)
    id
  end
end

CONSUMERS = [60, 150, 250, 340].map { |quota| Consumer.new(quota) }

Harness.serve(6_000) do |i|
  slot = i % CONSUMERS.size
  CONSUMERS[slot].run(i)
  CONSUMERS[slot] = Consumer.new(375) if CONSUMERS[slot].retired?
end
