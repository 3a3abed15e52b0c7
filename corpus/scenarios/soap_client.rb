# story: An HTTP client writes its wire log to a StringIO that nobody reads, so one string made at boot grows in place and no new object survives.
# leaks: true
# single_dump: false
# holder: Carrier, Carrier::Client, StringIO
require "web"
require "stringio"

module Carrier
  class Client
    def initialize
      @wire = StringIO.new(+"wire log\n") # <- site and holder
    end

    def quote(request)
      envelope = "<Envelope><Body>#{request.body}</Body></Envelope>"
      @wire << "POST /rates\n" << envelope << "\n"
      envelope.bytesize % 40
    end
  end

  def self.client
    @client ||= Client.new # <- holder
  end
end

Harness.serve(6_000) do |i|
  Carrier.client.quote(Web.request(i))
end
