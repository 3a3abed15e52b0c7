# frozen_string_literal: true

module HeapscopeAgent
  # Loads stackprof or vernier for `ProfileRun`, and wraps both in the same interface:
  #
  # - `start` and `stop` turn sampling on and off, and `suspend` and `resume` surround a fork.
  # - `take` returns lambdas, each of which writes a part of the samples to the path that it is given.
  # - `signal` is the name of the signal that the profiler needs, or nil.
  # - `adds_up?` says whether the samples of several starts accumulate in one result.
  # - `follows_thread?` says whether the samples can be limited to one thread.
  module Profilers
    class << self
      # Returns a wrapper, or nil if the application can load neither profiler at present.
      def load(mode, interval)
        return Stackprof.new(mode, interval) if defined?(::StackProf) || load_library("stackprof")

        Vernier.new(mode, interval) if defined?(::Vernier::Collector) || load_library("vernier")
      end

      private

      def load_library(name)
        $LOAD_PATH.concat(installed_paths(name)) unless on_load_path?(name)
        on_load_path?(name) && (REQUIRE.call(name) || true)
      end

      def on_load_path?(name)
        $LOAD_PATH.any? { |directory| File.file?(File.join(directory, "#{name}.rb")) }
      end

      # The load paths of an installed gem that the application has not asked for, or none if using it is not safe.
      #
      # The gem is not activated. It is left alone if Bundler may still load another version of it. vernier loads json,
      # whose version Bundler may also choose, so vernier is used only where there is no lockfile.
      def installed_paths(name)
        spec = Gem::Specification.find_all_by_name(name).max_by(&:version) if defined?(Gem::Specification)
        lock = "#{ENV.fetch('BUNDLE_GEMFILE', 'Gemfile')}.lock"
        locked = File.binread(lock)[/^    #{name} \(([^)-]+)/, 1] || :unnamed if File.file?(lock)
        is_safe = spec && (locked.nil? || (name == "stackprof" && [:unnamed, spec.version.to_s].include?(locked)))
        is_safe ? spec.full_require_paths : []
      end
    end

    # Wraps stackprof, which samples from a signal handler, or in object mode from a hook on allocation.
    class Stackprof
      SIGNALS = { "wall" => "ALRM", "cpu" => "PROF" }.freeze

      def initialize(mode, interval)
        raise "the program is running stackprof itself" if StackProf.running?

        @mode = mode
        @interval = interval
        @cpu_nanos = 0
        @cpu_at_start = nil
      end

      def name
        "stackprof"
      end

      def signal
        SIGNALS[@mode]
      end

      def adds_up?
        true
      end

      # From stackprof 0.2.22 on, wall mode samples only the thread that started it.
      def follows_thread?
        @mode == "wall" && (StackProf::VERSION.split(".").map(&:to_i) <=> [0, 2, 22]) >= 0
      end

      def start(_thread)
        @cpu_at_start = cpu_nanos if StackProf.start(mode: @mode.to_sym, interval: @interval, raw: true)
      end

      def stop
        return unless @cpu_at_start

        StackProf.stop
        @cpu_nanos += cpu_nanos - @cpu_at_start
        @cpu_at_start = nil
      end

      # stackprof looks after forks itself.
      def suspend; end

      def resume; end

      def take
        results = StackProf.results unless StackProf.running?
        spent = @cpu_nanos
        @cpu_nanos = 0
        return [] unless results && results[:samples].positive?

        results[:heapscope_sample_nanos] = spent / results[:samples] if @mode == "cpu"
        [->(path) { Mailbox.write(path, Marshal.dump(results)) }]
      end

      private

      def cpu_nanos
        Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID, :nanosecond)
      end
    end

    # Wraps vernier, which samples every thread in wall time. For cpu mode heapscope later keeps only the samples of
    # running threads, and for object mode only the allocations.
    class Vernier
      def initialize(mode, interval)
        @options = mode == "object" ? { interval: 10_000, allocation_interval: interval } : { interval: interval }
        @results = []
        @forks_under_way = 0
      end

      def name
        "vernier"
      end

      def signal
        "PROF"
      end

      def adds_up?
        false
      end

      def follows_thread?
        true
      end

      # Only the samples of `thread` are kept, or those of all the application's threads if it is nil.
      def start(thread)
        @thread_id = thread && Threads.id(thread)
        @is_wanted = true
        begin_collecting
      end

      def stop
        @is_wanted = false
        end_collecting
      end

      # Stops sampling for a fork. The child would inherit vernier's hooks without its thread, and perhaps a lock that
      # nobody will release.
      def suspend
        @forks_under_way += 1
        end_collecting
      end

      def resume
        @forks_under_way = [@forks_under_way - 1, 0].max
        begin_collecting
      end

      def take
        @results.shift(@results.size).map { |result| ->(path) { result.write(out: path) } }
      end

      private

      def begin_collecting
        return if @collector || !@is_wanted || @forks_under_way.positive?

        collector = ::Vernier::Collector.new(:wall, @options)
        collector.start
        @collector = collector
      end

      def end_collecting
        result = @collector&.stop or return
        @collector = nil
        own = Thread.list.grep(OwnThread).map { |thread| Threads.id(thread) }
        result.threads.select! { |id, _| @thread_id ? id == @thread_id : !own.include?(id) }
        @results << result if result.threads.any?
      end
    end
  end
end
