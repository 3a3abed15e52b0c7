# story: Four worker threads each reuse one thread-local scratch string, which keeps the size of the largest document it has held and is capped by the upload limit.
# leaks: false
# single_dump: false
require "web"

module Signer
  UPLOAD_LIMIT = 3_000_000

  def self.sign(chunk, size)
    size = [size, UPLOAD_LIMIT].min
    scratch = (Thread.current[:signer_scratch] ||= "".b)
    scratch << ("\0" * (size - scratch.bytesize)) if scratch.bytesize < size
    scratch[0, chunk.bytesize] = chunk.b
    Digest::MD5.hexdigest(scratch.byteslice(0, [size, 4_096].min))
  end
end

done = Queue.new
inboxes = Array.new(4) { Queue.new }
inboxes.each do |inbox|
  Thread.new do
    loop do
      request = Web.request(inbox.pop)
      size = Web.rand(40).zero? ? Web.rand(3_500_000) : 4_096
      done << Signer.sign(request.body, size + 4_096)
    end
  end.abort_on_exception = true
end

Harness.serve(6_000) do |i|
  inboxes[i % 4] << i
  20.times { done.pop } if i % 20 == 0
end
