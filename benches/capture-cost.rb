# Measures what allocation tracing and a dump cost a program that mostly allocates.
#
#   ruby capture-cost.rb
require "json"
require "objspace"
require "tempfile"

def seconds
  started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  yield
  Process.clock_gettime(Process::CLOCK_MONOTONIC) - started
end

def work
  Array.new(3) { seconds { 100_000.times { |id| JSON.parse(JSON.generate(id: id, tags: %w[a b c])).to_s } } }.min
end

def resident_bytes
  Integer(`ps -o rss= -p #{Process.pid}`) * 1024
end

def bytes_each(kept)
  before = resident_bytes
  1_000_000.times { kept << Object.new }
  (resident_bytes - before) / kept.size
end

plain_seconds = work
# In a child, so that its objects leave no free slots to the traced ones.
plain_bytes = IO.popen("-") { |child| child ? Integer(child.read) : puts(bytes_each([])) }
ObjectSpace.trace_object_allocations_start
puts format("tracing: %.1f times the time", work / plain_seconds)

kept = []
puts format("tracing: %d more bytes a live object", bytes_each(kept) - plain_bytes)
Tempfile.create do |file|
  pause = seconds do
    GC.start
    ObjectSpace.dump_all(output: file)
    file.flush
  end
  puts format("dump: %.1f s and %d MB for %d objects", pause, file.size / 1e6, GC.stat(:heap_live_slots))
end
