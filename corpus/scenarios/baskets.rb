# story: Guest baskets expire after 800 requests, and a sweep every hundred requests removes the expired ones.
# leaks: false
# single_dump: true
require "web"

module Baskets
  Basket = Struct.new(:skus, :expires_at)
  OPEN = {}

  def self.start(request)
    OPEN["guest-#{request.id}"] = Basket.new(request.params["items"].first(4).map { |item| item["sku"] }, request.id + 800)
  end

  def self.sweep(now)
    OPEN.delete_if { |_, basket| basket.expires_at <= now }
  end
end

Harness.serve(6_000) do |i|
  Baskets.start(Web.request(i))
  Baskets.sweep(i) if i % 100 == 30
end
