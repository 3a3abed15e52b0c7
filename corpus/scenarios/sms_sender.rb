# story: A memoised client logs its wire traffic to a StringIO for error reports and never truncates it, so one string grows while the object count stays flat.
# leaks: true
# single_dump: false
# holder: Sms, Sms::Client, StringIO
require "web"
require "stringio"

module Sms
  class Client
    def initialize
      @wire = StringIO.new(+"") # <- site and holder
    end

    def deliver(number, text)
      payload = JSON.generate(to: number, text: text)
      @wire << "-> POST /messages\n" << payload << "\n<- 202 Accepted\n"
      Digest::MD5.hexdigest(payload)
    end

    def last_traffic
      @wire.string.lines.last(3).join
    end
  end

  def self.client
    @client ||= Client.new # <- holder
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Sms.client.deliver(format("+1555%07d", request.user_id), request.body) if i.even?
end
