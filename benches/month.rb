# frozen_string_literal: true

# Simulates a month of restarts in one recording, and measures its size and `diagnose`: month.rb HEAPSCOPE DIRECTORY [MAX_DISK]
#
# A real master with a healthy and a leaking worker is recorded once. Its logs are stretched to hours, and copied with its dumps
# into 300 runs of 2,000 workers in all. Every fifth run has a leaking worker that is killed. After every tenth run a real
# `record` starts there, so that the recorder prunes as it would in service.
require "fileutils"
require "json"

RUNS = 300
WORKERS = 2_000
RUN_MS = 30 * 86_400_000 / RUNS
# About what a recorder logs in that time.
LINES = 800
SERVER = <<~RUBY
  APP = Array.new(100_000) { |number| "constant \#{number}" }
  [false, true].each do |leaks|
    fork do
      $0 = leaks ? "leaking" : "healthy"
      KEPT = []
      800.times { rows = Array.new(300) { "x" * 200 }; KEPT << rows if leaks; sleep 0.01 }
    end
  end
  Process.waitall
RUBY

heapscope, directory, max_disk = ARGV
abort "usage: month.rb HEAPSCOPE DIRECTORY [MAX_DISK]" unless directory
seed, recording = %w[seed month].map { |name| File.join(directory, name) }
abort "#{directory} is not empty" if File.exist?(seed) || File.exist?(recording)

def copy_life(source, target, run_ms, changes)
  FileUtils.cp_r(source, target)
  lines = File.readlines("#{source}/gc.jsonl").map { |line| JSON.parse(line) }
  stretched = Array.new(LINES) do |number|
    place, turn = (number * lines.size).divmod(LINES)
    line = lines[place].merge("time_ms" => run_ms + (number * (RUN_MS - 1_000) / LINES))
    turn < lines.size ? line : line.except("dump")
  end
  File.write("#{target}/gc.jsonl", stretched.map { |line| "#{line.to_json}\n" }.join)
  last_ms = stretched.last["time_ms"]
  times = { "run_ms" => run_ms, "began_ms" => run_ms, "ended_ms" => last_ms, "last_sample_ms" => last_ms }
  File.write("#{target}/process.json", JSON.parse(File.read("#{source}/process.json")).merge(times, changes).to_json)
end

def megabytes_in(directory)
  IO.popen(["du", "-sk", directory], &:read).to_i * 1_024 / 1_000_000
end

system(heapscope, "record", "-o", seed, "--no-trace", "--every", "3s", "--", "ruby", "-e", SERVER, exception: true)
lives = Dir["#{seed}/*/process.json"].to_h { |path| [JSON.parse(File.read(path))["title"], File.dirname(path)] }
FileUtils.mkdir_p(recording)
first_ms = (Time.now.to_f * 1_000).to_i - (RUNS * RUN_MS)
largest = 0
RUNS.times do |run|
  run_ms = first_ms + (run * RUN_MS)
  copy_life(lives.fetch("-e"), "#{recording}/7-#{run}", run_ms, { "pid" => 7, "parent" => 1 })
  ((WORKERS * (run + 1) / RUNS) - (WORKERS * run / RUNS)).times do |worker|
    is_killed = worker.zero? && run % 5 == 3
    changes = { "pid" => 10 + worker, "parent" => 7, "ending" => { how: is_killed ? "killed" : "exit!" } }
    copy_life(lives.fetch(is_killed ? "leaking" : "healthy"), "#{recording}/#{10 + worker}-#{run}", run_ms, changes)
  end
  next unless run % 10 == 9

  system(heapscope, "record", "-o", recording, *(["--max-disk", max_disk] if max_disk), "--", "true", err: File::NULL, exception: true)
  File.write("#{recording}/recording.json", { heapscope_recording: 1, run_ms: run_ms }.to_json)
  largest = [largest, megabytes_in(recording)].max
end

puts "After pruning it took at most #{largest} MB. It has #{Dir["#{recording}/*/process.json"].size} processes."
system("/usr/bin/time", "--format", "diagnose: %e s, %M kB", heapscope, "diagnose", recording, exception: true)
