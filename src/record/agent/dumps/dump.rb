# frozen_string_literal: true

module HeapscopeAgent
  # Sends one heap dump to the recorder. `Dumper` and `ForkedDump` drive it, and `record/transfer.rs` is the other end.
  #
  # The dump goes through the named pipe `STEM.json`, and its `Names` then go through `STEM.names`. With pipes, the
  # application's process writes nothing big to the disk, and the recorder can stop a dump by closing its end.
  class Dump
    READER_WAITS = 5_000
    # The recorder has `READER_WAITS` of these waits, ten seconds in all, to open its end of a pipe.
    READER_WAIT_SECONDS = 0.002
    F_SETFL = 4
    SOURCE_PATH = /\A[^\t\r\n\0]{1,1000}\.(?:rb|ru|rake|erb|haml|slim|jbuilder)\z/.freeze
    LONGEST_PATH = 1_024
    TRACE_POINT = Core.table(TracePoint, :disable)

    # The entry point for `heapscope snapshot` through rbtrace. Errors are dropped, since the recorder notices that no
    # whole dump came.
    def self.answer(stem, may_buffer)
      new(stem).send_from_here(may_buffer: may_buffer) do
        Collector.collect
        GC.stat(:total_allocated_objects)
      end
    rescue StandardError, NoMemoryError
      nil
    end

    # Makes the pipes. The threads' stacks are noted now, because a fork has none of the other threads. `last_threads`
    # is given for the dump at exit.
    def initialize(stem, last_threads = nil)
      @stem = stem
      @pipe = nil
      @is_buffered = false
      %w[json names].each { |ending| File.mkfifo("#{stem}.#{ending}", 0o600) }
      @last_threads = last_threads
      @stacks = Stacks.describe(last_threads ? last_threads.stacks : Stacks.capture(Threads.of_application))
    end

    # Whether the dump's whole text was held in memory. If so, the peak of RSS is no longer the application's own.
    attr_reader :is_buffered

    # Writes the dump from the application's own process, which stands still meanwhile. The block collects the garbage,
    # and returns how many objects the application has allocated. `may_buffer` says that there is enough memory to hold
    # the whole text.
    def send_from_here(may_buffer:)
      # Ruby 3.0 to 3.3 let other threads run at every write to the pipe, so one busy thread would starve the dump.
      # There it is built in a String and written at once.
      @is_buffered = may_buffer && RUBY_VERSION.match?(/\A3\.[0-3]\./) && Thread.list.size > 1
      connect
      work = yield
      write_preamble(nil, [], +"", [])
      compactions = GC.stat(:compact_count)
      @is_buffered ? write_at_once : ObjectSpace.dump_all(output: @pipe)
      send_names(Threads.of_application, work, compactions)
    ensure
      @pipe&.close
    end

    # Opens the dump's pipe, which waits until the recorder has opened the other end.
    def connect
      @pipe = open_when_read("json")
    end

    # Writes the dump from a fork. `roots` are objects that were roots before the fork. `corrections` are the
    # `ThreadLines`, which the recorder puts in place of the dump's lines for the same objects.
    #
    # The block runs before the dump, but after the recorder has learned this process's id and so can kill it if memory
    # gets short.
    def send_from_child(roots, corrections, threads, work)
      write_preamble(Process.pid, roots, corrections, threads)
      yield
      ObjectSpace.dump_all(output: @pipe)
      # A debugger's hook would wait for a thread that the fork does not have.
      ObjectSpace.each_object(TracePoint) { |hook| TRACE_POINT[:disable].bind_call(hook) }
      send_names(threads, work, GC.stat(:compact_count))
    rescue IOError
      # Ruby's dumper also raises IOError when the recorder has closed the pipe. In that case this write raises EPIPE
      # instead, which the caller takes for a cancelled dump and not for a fault.
      @pipe.write("\n")
      raise
    end

    private

    # Sends what comes before the dump: a line of JSON (`Preamble` in `record/protocol.rs`), the corrections and the
    # stacks.
    def write_preamble(writer, roots, corrections, threads)
      # The lines from `LastThreads` go last, because of two corrections for one object the recorder uses the later.
      corrections << @last_threads.tap(&:release_objects).lines if @last_threads
      # Before Ruby 3.0 the threads are roots too.
      roots += with_last(threads) unless HAS_RACTORS
      addresses = roots.map { |root| Names.address(root).sub(/x0+/, "x") }
      header = { writer: writer, roots: addresses, correction_bytes: corrections.bytesize, stack_bytes: @stacks.bytesize }
      @pipe.write(Json.generate(header), "\n", corrections, @stacks)
      [corrections, @stacks].each(&:clear)
    end

    # The threads, together with those that `LastThreads` has killed.
    def with_last(threads)
      (threads + @last_threads&.threads.to_a).uniq { |thread| Names.address(thread) }
    end

    def write_at_once
      text = Collector.paused { ObjectSpace.dump_all(output: :string) }
      @pipe.write(text)
    ensure
      text&.clear
    end

    # Ends the dump, and sends the names. If the heap has been compacted since the count `compactions` was taken, their
    # addresses no longer match the dump, and only the end marker is sent.
    def send_names(threads, work, compactions)
      @pipe.close
      names = Names.list(with_last(threads), work) << Stacks.of_fibers << source_files
      @pipe = open_when_read("names")
      @pipe.write(GC.stat(:compact_count) == compactions ? names : "", "end\n")
      @pipe.close
    end

    # Lines that name the loaded source files. Compiled code keeps its path in a frozen String, however it was loaded.
    # The recorder hides the contents of strings in the dump, so a `source` line gives the path that each such String
    # holds. A `file` line lists each path that exists on disk.
    def source_files
      rackups = rackup_files
      sources = []
      ObjectSpace.each_object(String) do |text|
        path = source_path(text, rackups)
        sources << [Names.address(text), path] if path
      end
      # Code can be evaluated under a made-up name, which is no loaded file.
      files = (sources.map(&:last) + rackups.values).uniq.filter_map { |path| "file\t#{path}\n" if File.exist?(path) }
      (files + sources.map { |address, path| "source\t#{address}\t#{path}\n" }).join.b
    end

    # The path that this String holds, or nil if it does not look like that of a source file.
    def source_path(text, rackups)
      return unless Core.same?(ObjectSpace.internal_class_of(text), String) && text.frozen? && text.bytesize <= LONGEST_PATH
      return rackups[text] unless text.getbyte(0) == "/".ord

      text.b if SOURCE_PATH.match?(text.b)
    end

    # A Hash from names such as "config.ru" to full paths. Puma evaluates that file under its short name.
    def rackup_files
      Dir.glob("*.ru").to_h { |name| [name, File.expand_path(name).b] }.select { |_, path| SOURCE_PATH.match?(path) }
    end

    # Opens a pipe for writing, and retries until the recorder reads it. A blocking open would wait for ever if the
    # recorder had gone. Once open, the pipe is made blocking.
    def open_when_read(ending, waits = 0)
      pipe = File.new("#{@stem}.#{ending}", File::WRONLY | File::NONBLOCK, binmode: true)
      pipe.fcntl(F_SETFL, 0)
      pipe.sync = true
      pipe
    rescue Errno::ENXIO
      raise if (waits += 1) > READER_WAITS

      File.select(nil, nil, nil, READER_WAIT_SECONDS)
      retry
    end
  end
end
