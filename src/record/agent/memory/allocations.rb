# frozen_string_literal: true

module HeapscopeAgent
  # Starts the sampler of allocations, and tells it which request or job each thread is running.
  #
  # The sampler is the native extension `heapscope_sampler.so`, built from `src/sampler`, which defines the module
  # `Native`. It writes its samples to shared memory, where `record/sampling/` reads them. `Work` calls this module as
  # each request, job or test begins and ends. The sampler calls one such execution a run, and knows it by a number.
  module Allocations
    # The versions of Ruby on which the sampler has been tested. It stays off on any other.
    VERSIONS = %w[3.1 3.2 3.3 3.4 4.0].freeze
    LIBRARY = "#{DIRECTORY}/heapscope_sampler.so"
    # The highest number of a run, which is as many as `src/sampler/runs.rs` can hold.
    MOST_NUMBERS = 32_766

    # A run inside another, such as a request that a test makes. `Work` counts only the outer `unit`, but the sampler
    # follows both. `outer_number` is the number that the unit gets back when this run ends.
    InnerRun = Struct.new(:unit, :number, :outer_number) do
      def self.start(unit, name)
        run = new(unit, Allocations.begin_run(name, unit.number), unit.number)
        unit.number = run.number
        Allocations.work = unit
        run
      end

      def finish
        unit.number = outer_number
        Allocations.work = unit
        Allocations.end_run(number)
      end
    end

    @native = nil
    @numbers = 0
    @spare_numbers = []

    class << self
      # Starts sampling about once in `interval` bytes. Each new process calls it, forks included. Returns the id of the
      # shared memory that holds the samples, or a String that says why the sampler stays off.
      #
      # `filters` describes the recorder's seccomp filters, under which it has found shared memory to be allowed.
      def start(spool, interval, filters)
        @native = nil
        outcome = unsupported_ruby || untried_filters(filters) || load_library || Native.start("#{spool}/bell", interval)
        @native = Native if Integer === outcome # rubocop:disable Style/CaseEquality
        outcome
      end

      def stop
        @native&.stop
        @native = nil
      end

      def running?
        !@native.nil?
      end

      # Tells the sampler that a run begins, and returns its number, or 0 if the sampler is off. No other run gets that
      # number until `end_run`. `outer` is the number of the run that this one is inside.
      def begin_run(name, outer = 0)
        @native ? @native.begin_run(@spare_numbers.pop || ((@numbers += 1) % MOST_NUMBERS).succ, outer, name) : 0
      end

      def end_run(number)
        @spare_numbers << @native.end_run(number) if @native && number.positive?
      end

      # Charges the current thread's allocations to this `Work::Unit` from now on, or to none for nil.
      def work=(unit)
        @native&.set_work(unit&.name, unit ? unit.number : 0)
      end

      private

      # Why the sampler may not be safe on this Ruby, or nil.
      def unsupported_ruby
        return "it is tested only on Ruby #{VERSIONS.first} to #{VERSIONS.last}" unless VERSIONS.include?(RUBY_VERSION[/\A\d+\.\d+/])
        return "it is tested only with glibc" unless RUBY_PLATFORM.match?(/\Ax86_64-linux(?:-gnu)?\z/)

        "it is not tested with ZJIT, MJIT, RJIT or another garbage collector" if RUBY_DESCRIPTION.match?(/\+(?:[ZMR]JIT|GC\[)/)
      end

      # Why using shared memory might kill this process, or nil. A seccomp filter can kill whoever makes a forbidden
      # system call, and the recorder has tried those calls only under its own filters.
      def untried_filters(filters)
        return if File.binread(Rss::STATUS).scan(/^Seccomp.*/) == filters

        "it has a filter of system calls that heapscope does not have, which might kill it for using shared memory"
      rescue SystemCallError
        "it cannot read /proc"
      end

      # Returns nil if the extension is loaded, and otherwise why it is not.
      def load_library
        REQUIRE.call(LIBRARY) unless HeapscopeAgent.const_defined?(:Native, false)
        nil
      rescue LoadError
        "it cannot be loaded; it needs glibc 2.35 or later, and a cache directory from which programs may run"
      end
    end
  end
end
