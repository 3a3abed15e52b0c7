# story: A reservoir keeps a fair sample of 600 requests, so its members are spread evenly over the life of the process while their number is fixed.
# leaks: false
# single_dump: false
require "web"

class RequestSampler
  Sample = Struct.new(:label, :page)

  def initialize(size)
    @size = size
    @samples = []
    @offered = 0
  end

  def offer(request)
    @offered += 1
    slot = @samples.size < @size ? @samples.size : Web.rand(@offered)
    @samples[slot] = Sample.new("#{request.path} for user #{request.user_id}", request.body.center(900)) if slot < @size
  end
end

SAMPLER = RequestSampler.new(600)

Harness.serve(6_000) do |i|
  SAMPLER.offer(Web.request(i))
end
