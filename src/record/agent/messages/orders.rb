# frozen_string_literal: true

module HeapscopeAgent
  # Takes the recorder's orders from the `Mailbox`, and passes each to the part that carries it out. `Session` calls it
  # on every poll, and `record/protocol.rs` lists the orders. The recorder alone decides when to collect, dump or watch.
  class Orders
    def initialize(mailbox, counters, watcher, surges)
      @mailbox = mailbox
      @counters = counters
      @watcher = watcher
      @surges = surges
      @dumper = Dumper.new(mailbox, counters, watcher)
      @is_adopted = @may_leave = false
      @last_threads = @directory = nil
    end

    # `is_adopted` is true once the recorder has decided to keep this process, and so wants a dump at its exit.
    # `may_leave` is true once the recorder has said that the exiting process need not wait any longer.
    attr_reader :is_adopted, :may_leave
    # The process's directory in the recording, or nil if it has none.
    attr_reader :directory
    # The `LastThreads` for the dump at exit. It is set once the application has ended.
    attr_writer :last_threads

    # Carries out the waiting orders. Returns nil if there were none.
    def obey_all
      texts = @counters.as_overhead { @mailbox.take_orders }
      texts&.each { |text| Faults.contain { obey(parsed(text)) } }
    end

    private

    # Parsing allocates fewer objects than the text has bytes, which bounds the overhead.
    def parsed(text)
      @counters.as_overhead(text.bytesize + Counters::OWN_OBJECTS) { Json.parse(text) }
    end

    def obey(order)
      case order.fetch(:order)
      when "adopt" then adopt(order)
      when "collect" then @counters.as_overhead { collect }
      when "dump" then dump(order)
      when "survey" then @watcher.survey(order)
      when "watch" then @watcher.start(order)
      when "profile" then @counters.as_overhead { Profiling.start(order) }
      when "end_profile" then @counters.as_overhead { Profiling.finish }
      when "leave" then @may_leave = true
      else raise ArgumentError, "unknown order #{order[:order]}"
      end
    end

    def adopt(order)
      @is_adopted = true
      @directory = order.fetch(:directory)
    end

    def collect
      started = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :microsecond)
      @counters.note_forced_collection if Collector.collect
      spent = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID, :microsecond) - started
      @mailbox.post_urgent("collected", cpu_microseconds: spent.abs, counters: @counters.read)
    end

    def dump(order)
      return if Core.unix_ms > order.fetch(:expires_ms)

      @counters.as_overhead(Surges::OWN_OBJECTS) { @surges.note_large } if order.fetch(:occasion) == "rss"
      @counters.as_overhead { Work.post(@mailbox) }
      @dumper.dump(order, @last_threads)
    end
  end
end
