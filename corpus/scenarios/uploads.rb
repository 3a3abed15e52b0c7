# story: Each upload registers an at_exit block to tidy up after itself, and the block keeps the upload's data until the process ends.
# leaks: true
# single_dump: true
# holder: end_proc, at_exit, Kernel, Proc
require "web"

class Upload
  def initialize(request)
    @name = "scan-#{request.id}.pdf" # <- site
    @data = request.body.b * 6 # <- site
  end

  def store
    at_exit { @data.clear } # <- site and holder
    Digest::MD5.hexdigest(@name + @data)
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Upload.new(request).store if Web.rand(12).zero? # <- site
end
