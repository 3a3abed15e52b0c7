# Measures what `record --no-trace` costs a program: the pause for a dump, and CPU on a Rails workload.
#
#   ruby record-cost.rb HEAPSCOPE
#
# The second part needs the gems of the corpus's Rails programs.
require "json"
require "rbconfig"
require "tmpdir"

HEAPSCOPE = File.expand_path(ARGV.fetch(0))
LIBRARY = File.expand_path("../corpus/lib", __dir__)
ROUNDS = 5

# Prints the time of a plain dump, and the longest that a loop then stands still while a dump is taken.
PAUSE = <<~RUBY.freeze
  require "objspace"
  def now; Process.clock_gettime(Process::CLOCK_MONOTONIC); end
  KEPT = Array.new(1_000_000) { |id| { id: id, name: "row \#{id}", tags: [] } }
  3.times { GC.start }
  started = now
  File.open("plain.json", "w") { |file| ObjectSpace.dump_all(output: file) }
  plain, longest, last = now - started, 0, now
  snapshot = spawn(ARGV[0], "snapshot", Process.pid.to_s, out: File::NULL)
  until Process.wait(snapshot, Process::WNOHANG)
    sleep 0.001
    longest, last = [longest, now - last].max, now
  end
  p [plain, longest]
  $stdout.flush
  exit!(0)
RUBY

# Prints the CPU time of the process and of its main thread for a lap of requests, before and after three dumps.
RAILS = <<~RUBY.freeze
  require "blog"
  def cpu; [Process::CLOCK_PROCESS_CPUTIME_ID, Process::CLOCK_THREAD_CPUTIME_ID].map { |clock| Process.clock_gettime(clock) }; end
  def lap; started = cpu; 1_500.times { Blog.browse }; cpu.zip(started).map { |now, start| now - start }; end
  Blog.boot {}
  200.times { Blog.browse }
  before = lap
  3.times { system(ARGV[0], "snapshot", Process.pid.to_s, out: File::NULL) } if ENV["HEAPSCOPE_SPOOL"]
  p [before, lap]
  $stdout.flush
  exit!(0)
RUBY

def start(code, recorded:)
  Dir.mktmpdir do |directory|
    File.write(File.join(directory, "program.rb"), code)
    recorder = recorded ? [HEAPSCOPE, "record", "--no-trace", "-o", "out", "--"] : []
    command = [*recorder, RbConfig.ruby, "-W0", "-I", LIBRARY, "program.rb", HEAPSCOPE]
    JSON.parse(IO.popen(command, chdir: directory, err: File::NULL, &:read))
  end
end

def median(values)
  values.sort[values.size / 2]
end

plain, pause = Array.new(3) { start(PAUSE, recorded: true) }.transpose.map { |values| median(values) }
puts format("3 million objects: a pause of %.2f s, %.2f of the %.2f s of a plain dump_all", pause, pause / plain, plain)
exit if Gem::Specification.find_all_by_name("railties").empty?

# Both run at once, so that a host that is slow for a while slows both.
ratios = Array.new(ROUNDS) do
  alone, recorded = [false, true].map { |wanted| Thread.new { start(RAILS, recorded: wanted) } }.map(&:value)
  recorded.zip(alone).map { |(process, main), (without, _)| [process / without, process / main] }
end
%w[before after].zip(ratios.transpose) do |moment, values|
  paired, within = values.transpose
  puts format("Rails, %s dumps: %.2f times the CPU of a run alone (%.2f to %.2f); the agent's thread adds %.1f%%",
              moment, median(paired), *paired.minmax, 100 * (median(within) - 1))
end
