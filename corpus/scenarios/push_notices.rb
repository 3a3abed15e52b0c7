# story: A queue backs up while its provider is throttling and drains afterwards, in a process without allocation tracing, dumped without collecting first.
# leaks: false
# single_dump: false
# tracing: off
require "web"

module Push
  Message = Struct.new(:device, :payload)
  PENDING = Queue.new

  def self.enqueue(request)
    PENDING << Message.new("device-#{request.user_id}", JSON.generate(request.params))
  end

  def self.deliver(limit)
    [limit, PENDING.size].min.times { Digest::MD5.hexdigest(PENDING.pop.payload) }
  end
end

Harness.serve(6_000, collect_before_dump: false) do |i|
  Push.enqueue(Web.request(i))
  Push.deliver(8) if (i % 1_500).between?(600, 850)
end
