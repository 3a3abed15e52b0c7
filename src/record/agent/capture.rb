# frozen_string_literal: true

module HeapscopeAgent
  # Runs a profiler for one order of `heapscope profile`; `record/profiling.rs` describes the files.
  #
  # A server mostly waits, so in wall mode it is profiled unit by unit: a request or job that begins while the
  # profiler is free has it until it ends. Any other program is profiled throughout.
  class Capture
    # Results that wait for the recorder's thread to write them. Beyond these, units go unprofiled.
    MOST_UNWRITTEN = 20
    MOST_NAMES = 20
    UNHANDLED = ["DEFAULT", "SYSTEM_DEFAULT", "IGNORE", nil].freeze

    def initialize(order)
      @order = order
      @mode, interval, milliseconds, @only = File.binread(order).force_encoding("UTF-8").split("\t", 4)
      @interval = Integer(interval)
      @deadline = (now + (Integer(milliseconds) / 1000.0) unless milliseconds == "0")
      @only = nil if @only.empty?
      @mailbox = Mailbox.new(File.dirname(order))
      @lock = Mutex.new
      @unwritten = []
      @written = 0
      @names = {}
      @units = 0
    end

    # Does nothing if it has started, or if there is no profiler yet.
    def start
      exclusively do
        next if @profiler || @is_over || !(@profiler = Profilers.load(@mode, @interval))
        raise "it has Ractors, which profilers can crash" if defined?(Ractor) && Ractor.count > 1

        take_signal
        @is_by_unit = @only || (@mode == "wall" && Work.seen?)
        Work.observer = self
        start_throughout unless @is_by_unit
      end
    end

    # From the recorder's thread. False once it is over.
    def poll
      start unless @profiler
      @is_over = true if !File.exist?(@order) || (@deadline && (!@profiler || now > @deadline))
      @is_over ? finish : write
      !@is_over
    end

    # `problem` is why it ends early.
    def finish(problem = nil)
      exclusively do
        @problem ||= problem
        @is_over = true
        stop
        collect if @profiler
      end
      give_signal_back
      write
      @mailbox.put("outcome", profiler: @profiler&.name, problem: @problem, units: (@units if @is_by_unit), names: @names.keys)
    end

    # In a forked child, where stackprof has stopped by itself but still has the parent's samples.
    def drop
      @is_over = true
      Work.observer = nil
      @profiler.take if @profiler&.adds_up?
      give_signal_back
    end

    def uses?(signal)
      @signal && [@signal, Signal.list[@signal].to_s].include?(signal.to_s.delete_prefix("SIG"))
    end

    # When a unit begins, and again when it gets a better name.
    def entered(unit)
      exclusively do
        next if @is_over || unit.equal?(@owner)

        turn_to_units if !@is_by_unit && @mode == "wall" && Thread.current != Thread.main
        @is_shared = true
        @names[unit.name] = true if @names.size < MOST_NAMES
        follow(unit) if @is_by_unit && !@owner && @unwritten.size < MOST_UNWRITTEN && wanted?(unit)
      end
    end

    def left(unit)
      return unless unit.equal?(@owner)

      exclusively do
        next if @is_over

        @profiler.stop
        @owner = nil
        collect if @only || !@profiler.adds_up?
      end
    end

    private

    # Not `synchronize`, which a signal's handler may not call. Interrupts wait, so the `rescue` cannot swallow a timeout.
    def exclusively
      return if @lock.owned?

      Thread.handle_interrupt(Object => :never) do
        Thread.pass until @lock.try_lock
        yield
      rescue StandardError, ScriptError => e
        @problem ||= e.message[0, 200]
        @is_over = true
      ensure
        @lock.unlock
      end
    end

    def take_signal
      signal = @profiler.signal or return
      @handler = Original::TRAP.call(signal, "IGNORE")
      return @signal = signal if UNHANDLED.include?(@handler)

      Original::TRAP.call(signal, @handler)
      raise "it handles SIG#{signal} itself, which #{@profiler.name} needs in #{@mode} mode; try another --mode"
    end

    # stackprof leaves the signal ignored, and children would inherit that. One may still be on its way.
    def give_signal_back
      signal = @signal or return
      @signal = nil
      sleep 0.01
      Original::TRAP.call(signal, @handler)
    end

    # Only a signal's handler can be made to run on the main thread.
    def start_throughout
      return @profiler.start(nil) if Thread.current == Thread.main || !(@profiler.follows_thread? && @profiler.adds_up?)

      Original::TRAP.call(@signal) { exclusively { @profiler.start(nil) unless @is_over || @is_by_unit } }
      @is_signal_due = true
    end

    # What went before is a server's boot and wait.
    def turn_to_units
      @profiler.stop
      @profiler.take
      @is_by_unit = true
    end

    def wanted?(unit)
      !@only || File.fnmatch?(@only, unit.name, File::FNM_NOESCAPE | File::FNM_DOTMATCH)
    end

    def follow(unit)
      @owner = unit
      @units += 1
      @is_shared = Work.running_count > 1
      @profiler.start(Thread.current)
    end

    def stop
      Work.observer = nil
      @profiler&.stop
      @owner = nil
    end

    def collect
      writer = @profiler.take or return
      @unwritten << [writer, @only && @is_shared && !@profiler.follows_thread? ? "shared" : "part"]
    end

    def write
      Process.kill(@signal, Process.pid) if @is_signal_due && @signal
      @is_signal_due = false
      while (writer, kind = @unwritten.shift)
        name = (@written += 1).to_s
        writer.call(@mailbox.path(name))
        File.rename(@mailbox.path(name), @mailbox.path("#{name}.#{kind}"))
      end
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
