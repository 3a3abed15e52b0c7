# story: While a courier's API is down, failed bookings wait with their exceptions in a retry list that drains when it returns; the last dump falls inside an outage.
# leaks: false
# single_dump: false
require "web"

module Courier
  class Unavailable < StandardError; end
  Attempt = Struct.new(:payload, :error)
  @retries = []

  class << self
    attr_writer :online

    def book(payload)
      raise Unavailable, "503 from courier for #{payload.bytesize} bytes" unless @online

      Digest::MD5.hexdigest(payload)
    rescue Unavailable => e
      @retries << Attempt.new(payload, e)
    end

    def catch_up
      @retries.shift(5).each { |attempt| book(attempt.payload) } if @online
    end
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Courier.online = (i - 300) % 6_000 < 4_100 || i < 300
  Courier.book(JSON.generate(order: i, user: request.user_id, query: request.params["q"])) if i.even?
  Courier.catch_up
end
