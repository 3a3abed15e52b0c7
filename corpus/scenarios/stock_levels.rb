# story: A large table has a fixed set of keys whose values are overwritten with fresh objects, in a process without allocation tracing.
# leaks: false
# single_dump: false
# tracing: off
require "web"

module Warehouse
  Level = Struct.new(:units, :note, :checked_at)
  LEVELS = (0...15_000).to_h { |n| ["SKU-#{n}", Level.new(0, "counted at opening, shelf #{n}", Time.now)] }

  def self.recount(number, request)
    LEVELS["SKU-#{number}"] = Level.new(Web.rand(500), "counted by user #{request.user_id}, shelf #{number}", Time.now)
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  3.times { Warehouse.recount(Web.rand(15_000), request) }
end
