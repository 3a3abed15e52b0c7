# story: Requests enqueue ten index updates for every eight that the worker takes, so the queue turns over constantly and still lengthens for ever.
# leaks: true
# single_dump: false
# holder: Indexer, Thread::Queue
require "web"

module Indexer
  Update = Struct.new(:document_id, :text)
  UPDATES = Queue.new # <- holder
  BATCH = 40

  def self.enqueue(request)
    UPDATES << Update.new("page-#{request.id}", "#{request.path} #{request.params['q']} #{request.body[0, 120]}") # <- site
  end

  def self.tick
    batch = Array.new([BATCH, UPDATES.size].min) { UPDATES.pop }
    Digest::MD5.hexdigest(JSON.generate(batch.map(&:to_h)))
  end
end

Harness.serve(6_000) do |i|
  Indexer.enqueue(Web.request(i))
  Indexer.tick if i % 50 == 20
end
