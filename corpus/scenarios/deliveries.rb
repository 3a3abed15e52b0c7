# story: Each webhook delivery builds a client whose background thread waits on a queue that is never closed, so the threads never end.
# leaks: true
# single_dump: true
# holder: Thread, ThreadGroup, Ractor, RubyVM, vm, Webhooks::Client
require "web"

module Webhooks
  class Client
    def initialize(endpoint)
      @endpoint = endpoint
      @outbox = Queue.new # <- site
      @receipts = Queue.new # <- site
      Thread.new { loop { @receipts << Digest::SHA256.hexdigest(@endpoint + @outbox.pop) } } # <- site and holder
    end

    def post(payload)
      @outbox << payload
      @receipts.pop
    end
  end

  def self.deliver(request)
    Client.new("https://example.com/hooks/#{request.user_id}").post(JSON.generate(request.params)) # <- site
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Webhooks.deliver(request) if Web.rand(50).zero?
end
