# story: Each of 600 lots keeps only its highest bid, so survivors date from every part of the run while their number stays fixed.
# leaks: false
# single_dump: false
require "web"

module Saleroom
  Bid = Struct.new(:cents, :bidder, :details)
  LOTS = 600
  @leading = Array.new(LOTS) { Bid.new(0, +"reserve", {}) }

  def self.offer(lot, cents, request)
    return if cents <= @leading[lot].cents

    @leading[lot] = Bid.new(cents, "bidder-#{request.user_id}", { at: Time.now, referrer: "#{request.path}?n=#{request.id}" })
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  2.times { Saleroom.offer(Web.rand(Saleroom::LOTS), 1 + Web.rand(1_000_000), request) }
end
