# story: A long export gathers rows in a local variable of a fiber and lets them go when it ends, and every dump catches one in flight.
# leaks: false
# single_dump: false
require "web"

class LedgerExport
  def initialize
    @fiber = Fiber.new { |request| gather(request) }
  end

  def step(request)
    @fiber.resume(request)
  end

  private

  def gather(request)
    rows = []
    until request.id % 2_000 == 300
      request.params["items"].first(3).each { |item| rows << [request.id, item["sku"], "#{item['qty']} units"] }
      request = Fiber.yield
    end
    Digest::MD5.hexdigest(rows.map { |row| row.join(",") }.join("\n"))
  end
end

export = LedgerExport.new

Harness.serve(6_000) do |i|
  export = LedgerExport.new if export.step(Web.request(i))
end
