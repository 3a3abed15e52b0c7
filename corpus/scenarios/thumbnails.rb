# story: An image's finalizer is a block that captures the image, so no image is ever collected; the dumps are taken without collecting first.
# leaks: true
# single_dump: true
# holder: finalizers, ObjectSpace, Proc, Image
require "web"

class Image
  def initialize(source)
    @pixels = source.b * 4 # <- site
    ObjectSpace.define_finalizer(self, proc { release }) # <- site and holder
  end

  def thumbnail
    @pixels.unpack("C64").sum
  end

  def release
    @pixels = nil
  end
end

Harness.serve(6_000, collect_before_dump: false) do |i|
  request = Web.request(i)
  Image.new(request.body).thumbnail if request.path == "/account" # <- site
end
