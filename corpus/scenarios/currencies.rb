# story: Each refresh of the exchange rates points at the table it replaces in order to show the change, so every table ever loaded stays on one chain.
# leaks: true
# single_dump: true
# holder: Exchange, Exchange::Table
require "web"

module Exchange
  CODES = ("AAA".."ABZ").map(&:freeze).freeze

  class Table
    attr_reader :rates

    def initialize(previous)
      @previous = previous
      @rates = CODES.to_h { |code| [code, Rational(5_000 + Web.rand(10_000), 10_000)] } # <- site
    end

    def change(code)
      @previous ? rates[code] - @previous.rates[code] : 0
    end
  end

  class << self
    attr_reader :current

    def refresh
      @current = Table.new(@current) # <- site and holder
    end
  end
end

Exchange.refresh
Harness.serve(6_000) do |i|
  request = Web.request(i)
  Exchange.refresh if i % 60 == 17
  Exchange.current.change(Exchange::CODES[request.user_id % Exchange::CODES.size])
end
