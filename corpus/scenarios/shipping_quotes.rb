# story: Quotes are memoised by a parcel object that defines == but neither hash nor eql?, so every lookup misses and adds an entry.
# leaks: true
# single_dump: true
# holder: Shipping
require "web"

module Shipping
  class Parcel
    attr_reader :zone, :kilos

    def initialize(zone, kilos)
      @zone = zone
      @kilos = kilos
    end

    def ==(other)
      other.is_a?(Parcel) && zone == other.zone && kilos == other.kilos
    end
  end

  def self.quote(parcel)
    @quotes ||= {} # <- holder
    @quotes[parcel] ||= Rational(499 + parcel.zone * 120 + parcel.kilos * 35, 100) # <- site
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  next unless %w[/cart /orders].include?(request.path)

  Shipping.quote(Shipping::Parcel.new(request.user_id % 4, request.params["items"].size / 4)) # <- site
end
