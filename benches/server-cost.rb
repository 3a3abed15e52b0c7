# Measures what `record --no-trace --watch` costs a real server: the CPU time of the whole tree, with its forks, the recorder
# and the planner, and the latency of requests. A plain and a recorded Redmine get the same requests at the same time.
#
#   benches/redmine setup DIR && ruby benches/server-cost.rb HEAPSCOPE DIR [SECONDS...]
#
# Each number is the length of one period, by default 600 and 600. The first includes boot. The recording is left in DIR/tmp.
require "fileutils"
require_relative "control_group"

HEAPSCOPE, DIRECTORY = ARGV.shift(2).map { |path| File.expand_path(path) }
PERIODS = ARGV.empty? ? %w[600 600] : ARGV
REDMINE = File.join(__dir__, "redmine")
RECORDING = File.join(DIRECTORY, "tmp/recording")
Server = Struct.new(:name, :port, :group, :pid, :cpu_seconds)

def start(name, port, *wrapper)
  group = ControlGroup.new("cpuacct", name)
  Server.new(name, port, group, spawn(*group.launcher, REDMINE, "serve", DIRECTORY, port, *wrapper, out: File::NULL), 0)
end

def cpu_since_last(server)
  before = server.cpu_seconds
  (server.cpu_seconds = server.group["cpuacct.usage"].to_i / 1e9) - before
end

FileUtils.rm_rf(RECORDING)
servers = [start("plain", "38471"), start("recorded", "38472", HEAPSCOPE, "record", "-o", RECORDING, "--no-trace", "--watch", "--")]
begin
  PERIODS.each do |seconds|
    # Half the gap between two requests apart, so that the servers seldom want a core at once.
    loads = servers.map { |server| IO.popen([REDMINE, "load", server.port, seconds]).tap { sleep 0.125 } }
    latencies = loads.map(&:read)
    times = servers.map { |server| cpu_since_last(server) }
    puts format("for %s s: %.3f times the CPU", seconds, times.last / times.first)
    servers.zip(times, latencies) { |server, time, latency| puts format("  %-9s %6.1f s  %s", server.name, time, latency) }
  end
ensure
  servers.each { |server| Process.kill(:TERM, server.pid) }
  Process.waitall
  servers.each { |server| server.group.remove }
end
