# story: Idempotency keys go into one Set per shop and route and are never expired, so the growth is spread over hundreds of small collections.
# leaks: true
# single_dump: true
# holder: Shop, Shops
require "web"

class Shop
  def initialize(id)
    @domain = "shop#{id}.example.com"
    @seen = Hash.new { |routes, path| routes[path] = Set.new } # <- holder
  end

  def first_time?(request)
    key = "#{@domain}/#{request.user_id}/#{request.id}/#{request.params['q']}".freeze # <- site
    @seen[request.path].add?(key)
  end
end

module Shops
  ALL = (0...80).to_h { |id| [id, Shop.new(id)] } # <- holder
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Shops::ALL.fetch(request.user_id % 80).first_time?(request)
end
