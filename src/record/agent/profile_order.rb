# frozen_string_literal: true

module HeapscopeAgent
  # One order of `heapscope profile`, and this process's answer to it; `record/profiling.rs` describes the files.
  class ProfileOrder
    # Results that wait for the recorder's thread to write them. Beyond these, units go unprofiled.
    MOST_UNWRITTEN = 20
    MOST_NAMES = 20

    attr_reader :interval, :only
    attr_accessor :mode

    def initialize(path)
      @path = path
      @mode, interval, milliseconds, @only = File.binread(path).force_encoding("UTF-8").split("\t", 4)
      @interval = Integer(interval)
      @deadline = (now + (Integer(milliseconds) / 1000.0) unless milliseconds == "0")
      @only = nil if @only.empty?
      @mailbox = Mailbox.new(File.dirname(path))
      @unwritten = []
      @written = 0
      @names = {}
    end

    # A command may yet load a profiler, but a running process will not.
    def over?(has_profiler)
      !File.exist?(@path) || (@deadline && (!has_profiler || now > @deadline))
    end

    def note(unit)
      @names[unit.name] = true if @names.size < MOST_NAMES
    end

    def wants?(unit)
      @unwritten.size < MOST_UNWRITTEN && (!@only || File.fnmatch?(@only, unit.name, File::FNM_NOESCAPE | File::FNM_DOTMATCH))
    end

    def add(writer, is_shared:)
      @unwritten << [writer, @only && is_shared ? "shared" : "part"] if writer
    end

    def write
      while (writer, kind = @unwritten.shift)
        name = (@written += 1).to_s
        writer.call(@mailbox.path(name))
        File.rename(@mailbox.path(name), @mailbox.path("#{name}.#{kind}"))
      end
    end

    def close(**outcome)
      write
      @mailbox.put("outcome", mode: @mode, names: @names.keys, **outcome)
    end

    private

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
