# story: A client removes a call from its table of outstanding calls when the reply arrives, but not when the call times out, which one in twenty-five does.
# leaks: true
# single_dump: true
# holder: Acquirer, ACQUIRER
require "web"

class Acquirer
  Call = Struct.new(:reference, :payload, :replies)
  class TimedOut < StandardError; end

  def initialize
    @calls = {} # <- holder
  end

  def authorise(request)
    call = Call.new("auth-#{request.id}".freeze, request.params["items"].first(3).inspect, Queue.new) # <- site
    @calls[call.reference] = call
    transmit(call.reference)
    raise TimedOut, call.reference if call.replies.empty?

    call.replies.pop
  end

  private

  def transmit(reference)
    @calls.delete(reference).replies << :approved unless Web.rand(25).zero?
  end
end

ACQUIRER = Acquirer.new

Harness.serve(6_000) do |i|
  ACQUIRER.authorise(Web.request(i))
rescue Acquirer::TimedOut
  :try_again_later
end
