# story: A large rule set is reloaded every thousand requests and the version before is kept for rollback, so big structures are young in every dump.
# leaks: false
# single_dump: true
require "web"

module Pricing
  Rule = Struct.new(:name, :matcher, :discount)

  class << self
    attr_reader :rules

    def reload(version)
      rows = JSON.parse(JSON.generate(Array.new(2_500) { |n| { name: "Offer #{n} of edition #{version}", prefix: "SKU-#{n}" } }))
      @rollback = @rules
      @rules = rows.map { |row| compile(row["name"], row["prefix"]) }
    end

    def compile(name, prefix)
      Rule.new(name, ->(sku) { sku.start_with?(prefix) }, name.size % 20)
    end
  end
end

Pricing.reload(0)

Harness.serve(6_000) do |i|
  sku = Web.request(i).params["items"].first["sku"]
  Pricing.rules.first(20).find { |rule| rule.matcher.call(sku) }
  Pricing.reload(i) if i % 1_000 == 700
end
