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

plain = work
ObjectSpace.trace_object_allocations_start
puts format("tracing: %.1f times the time", work / plain)

kept = Array.new(1_000_000) { |id| "object #{id}" }
puts format("tracing: %d bytes a live object", ObjectSpace.count_objects_size[:T_DATA] / kept.size)
Tempfile.create do |file|
  pause = seconds do
    GC.start
    ObjectSpace.dump_all(output: file)
    file.flush
  end
  puts format("dump: %.1f s and %d MB for %d objects", pause, file.size / 1e6, GC.stat(:heap_live_slots))
end
