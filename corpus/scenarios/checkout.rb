# story: A singleton tracks payments in flight and releases them on success only, so the one in twenty that is declined stays for ever.
# leaks: true
# single_dump: true
# holder: Payments::Tracker, Payments
require "web"
require "singleton"

module Payments
  Declined = Class.new(StandardError)
  Attempt = Struct.new(:reference, :lines, :started_at)

  class Tracker
    include Singleton

    def initialize
      @open = {} # <- holder
    end

    def around(request)
      lines = request.params["items"].map { |item| "#{item['qty']} x #{item['sku']}" } # <- site
      @open[request.id] = Attempt.new("payment-#{request.id}", lines, Time.now) # <- site
      yield
      @open.delete(request.id)
    end
  end

  def self.charge(request)
    Tracker.instance.around(request) { raise Declined if Web.rand(20).zero? }
  rescue Declined
    false
  end
end

Harness.serve(6_000) do |i|
  Payments.charge(Web.request(i))
end
