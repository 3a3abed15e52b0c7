# story: Each edit of a shop's theme compiles a new anonymous class with its own methods, which replaces the shop's previous class and lets it be collected.
# leaks: false
# single_dump: true
require "web"

class Theme
  PARTS = %w[header footer product basket].freeze
  @compiled = {}

  def self.publish(shop, revision)
    @compiled[shop] = Class.new(self) do
      PARTS.each do |part|
        ERB.new("<div class='#{part} r#{revision}'><%= title %> at shop #{shop}</div>").def_method(self, "#{part}(title)", "#{part}.erb")
      end
    end
  end

  def self.for(shop)
    @compiled.fetch(shop)
  end
end

SHOPS = 30
SHOPS.times { |shop| Theme.publish(shop, 0) }

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Theme.publish(Web.rand(SHOPS), i) if i % 15 == 4
  Theme.for(request.user_id % SHOPS).new.public_send(Theme::PARTS[i % 4], request.path)
end
