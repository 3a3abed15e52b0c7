# Runs a healthy server under `record --no-trace --watch` in a real memory limit, and says whether it was killed and for how
# long it stood still. Half of the runs are busy, and so copy most of their pages while a fork lives.
#
#   ruby memory-limit.rb HEAPSCOPE [PERCENT...]
#
# Each number is the share of the limit that the server needs alone, by default ten from 80 to 98.
require "json"
require "rbconfig"
require "tmpdir"
require_relative "control_group"

HEAPSCOPE = File.expand_path(ARGV.shift)
SHARES = ARGV.empty? ? 80.step(98, 2) : ARGV.map(&:to_i)

# Prints the longest that it stood still, and how long a full collection and a fork take it together.
SERVER = <<~RUBY.freeze
  def now; Process.clock_gettime(Process::CLOCK_MONOTONIC); end
  rows = Array.new(700_000) { |id| { id: id, name: "customer \#{id}", note: "n" * 80 } }
  request = -> { Array.new(ARGV[0] == "busy" ? 20_000 : 200) { |id| { id: id, note: "n" * 80 } } }
  collections = GC.count
  request.call until GC.count > collections + 10
  Thread.new { sleep }
  longest, last = 0, now
  stop = last + 8
  while last < stop
    request.call
    sleep 0.005 unless ARGV[0] == "busy"
    longest, last = [longest, now - last].max, now
  end
  if ARGV[1] == "time"
    GC.start
    fork { exit! }
  end
  p [longest, now - last]
RUBY

def run(limit_bytes, *command)
  group = ControlGroup.new("memory", "limit")
  group["memory.limit_in_bytes"] = limit_bytes
  output = IO.popen([*group.launcher, *command], err: File::NULL, &:read)
  { times: output.empty? ? nil : JSON.parse(output), peak: group["memory.max_usage_in_bytes"].to_i,
    kills: group["memory.oom_control"][/^oom_kill (\d+)/, 1].to_i }
ensure
  group&.remove
end

kills = %w[idle busy].sum do |load|
  server = [RbConfig.ruby, "-e", SERVER, load]
  need = run(-1, *server)[:peak]
  puts format("%s, alone: %d MB, longest stall %.2f s; a full collection and a fork take %.2f s",
              load, need / 1e6, *run(-1, *server, "time")[:times])
  SHARES.sum do |percent|
    Dir.mktmpdir(nil, "/var/tmp") do |recording|
      result = run(need * 100 / percent, HEAPSCOPE, "record", "-o", recording, "--no-trace", "--watch", "--every", "2s", "--", *server)
      puts format("  at %d%%: %d killed, longest stall %.2f s, %d dumps", percent, result[:kills], result[:times]&.first || Float::NAN,
                  Dir["#{recording}/*/*.zst"].size)
      result[:kills]
    end
  end
end
exit kills.zero?
