# A control group of version 1 below the caller's own, for the benchmarks that measure or limit a whole tree of processes.
class ControlGroup
  def initialize(controller, name)
    own = File.read("/proc/self/cgroup")[/^\d+:(?:\w+,)*#{controller}(?:,\w+)*:(.*)$/, 1]
    abort "this needs root, and the #{controller} controller of control groups version 1" unless own
    @path = File.join("/sys/fs/cgroup", controller, own, "heapscope-#{Process.pid}-#{name}")
    Dir.mkdir(@path)
  end

  # The words that run a command in the group.
  def launcher
    ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', @path]
  end

  def [](file)
    File.read(File.join(@path, file))
  end

  def []=(file, value)
    File.write(File.join(@path, file), value)
  end

  def remove
    sleep 0.1 until self["cgroup.procs"].empty?
    Dir.rmdir(@path)
  end
end
