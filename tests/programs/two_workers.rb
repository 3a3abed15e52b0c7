# Two forked workers. The one with more memory has the smaller dump and is healthy; the other leaks.
module Audit
  TRAIL = []
end

BLOCKS = []

def serve
  500.times do |i|
    yield i
    Array.new(2_000) { |n| "scratch #{n}" }
    sleep 0.007
  end
end

fork do
  $0 = "heavy"
  80.times { BLOCKS << ("\xff".b * 1_000_000) }
  serve { |i| BLOCKS[i % 80].size }
end
fork do
  $0 = "leaking"
  names = Array.new(30_000) { |n| "name #{n}" }
  serve { |i| Audit::TRAIL << ("#{names[i]} " * 100) }
end
Process.waitall
