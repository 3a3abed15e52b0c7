# story: An image wrapper defines its finalizer with a block that captures the wrapper itself, so the occasional large upload is never collected.
# leaks: true
# single_dump: true
# holder: finalizers
require "web"

module Codec
  @open = 0

  def self.acquire
    @open += 1
  end

  def self.release(_handle)
    @open -= 1
  end
end

class Picture
  def initialize(side)
    @pixels = Web::RANDOM.bytes(side * side * 3) # <- site
    @handle = Codec.acquire
    ObjectSpace.define_finalizer(self, proc { Codec.release(@handle) }) # <- site
  end

  def etag
    Digest::MD5.hexdigest(@pixels)
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Picture.new(160 + Web.rand(160)).etag if request.path == "/account" && Web.rand(30).zero? # <- site
end
