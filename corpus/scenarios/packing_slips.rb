# story: Each print job registers an at_exit block to remove its spool file, and the block keeps the job until the process ends.
# leaks: true
# single_dump: true
# holder: end_proc
require "web"
require "fileutils"
require "tmpdir"

class PrintJob
  def initialize(request)
    @path = File.join(Dir.tmpdir, "slip-#{SecureRandom.hex(8)}.txt") # <- site
    @text = request.params["items"].map { |item| "#{item['qty']} x #{item['sku']}" }.join("\n") # <- site
  end

  def perform
    at_exit { discard } # <- site
    File.write(@path, @text)
    Digest::MD5.file(@path).hexdigest
  ensure
    discard
  end

  def discard
    FileUtils.rm_f(@path)
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  PrintJob.new(request).perform if request.path == "/orders" # <- site
end
