# frozen_string_literal: true

require "objspace"

module HeapscopeAgent
  # Sends a heap dump and its names to heapscope through two named pipes, which `record/transfer.rs` reads.
  # The application's process writes nothing big to the disk, and a reader that has had enough just closes the pipe.
  class Dump
    # Ruby 3.0 to 3.3 let other threads run at every write, so one busy thread starves the dump.
    SHARES_THE_LOCK = RUBY_VERSION.match?(/\A3\.[0-3]\./)
    # About what an object takes in a dump, beside the contents of its string.
    BYTES_PER_OBJECT = 500
    READER_WAITS = 1_000
    READER_WAIT_SECONDS = 0.01
    F_SETFL = 4
    SOURCE_PATH = /\A[^\t\r\n\0]{1,1000}\.(?:rb|ru|rake|erb|haml|slim|jbuilder)\z/.freeze

    # For `heapscope snapshot` through rbtrace. The reader sees for itself if this fails.
    def self.answer(stem)
      new(stem).tap(&:note_stacks).send_from_here { GC.stat(:total_allocated_objects) }
    rescue StandardError, NoMemoryError
      nil
    end

    # A full collection, whose finalizers run as they do after any other. A plain `GC.start` runs them itself, and on Ruby 3.1
    # one that then waits for a lock can miss its turn for ever. So this only begins one, and a walk of the heap finishes it.
    def self.collect
      GC.start(immediate_mark: false, immediate_sweep: false)
      ObjectSpace.each_object { break } # rubocop:disable Lint/UnreachableLoop
    end

    def self.without_collections
      was_disabled = GC.disable
      yield
    ensure
      GC.enable unless was_disabled
    end

    def initialize(stem)
      @stem = stem
      %w[json names].each { |ending| File.mkfifo("#{stem}.#{ending}", 0o600) }
    end

    # Whether the whole text was held in memory, which raises the peak of RSS.
    attr_reader :buffered

    # The block runs between the collection and the dump, and gives the work done so far.
    def send_from_here(&after_collection)
      @buffered = SHARES_THE_LOCK && Thread.list.any? { |thread| !thread.equal?(Thread.current) } && Memory.spare?(2 * estimated_bytes)
      work = compactions = nil
      through("json") do |pipe|
        pipe.write("\n\n")
        Dump.collect
        work = after_collection.call
        compactions = GC.stat(:compact_count)
        @buffered ? write_at_once(pipe) : ObjectSpace.dump_all(output: pipe)
      end
      send_names(Thread.list, work, compactions)
    end

    # `roots` were roots before the fork, and `corrections` are lines that take the place of those of the same objects.
    def send_from_child(roots, corrections, threads, work)
      Account.write("#{@stem}.account")
      through("json") do |pipe|
        pipe.write(roots.map { |root| %(, "#{Names.address(root).sub(/x0+/, 'x')}") }.join, "\n", corrections, "\n")
        corrections.clear
        ObjectSpace.dump_all(output: pipe)
      end
      send_names(threads, work, GC.stat(:compact_count))
    end

    # Before any fork, which ends the other threads.
    def note_stacks
      File.binwrite("#{@stem}.stacks", Stacks.of_threads)
    rescue SystemCallError
      nil
    end

    # So that heapscope can end a child that hangs.
    def note_child(pid)
      File.write("#{@stem}.child", pid.to_s)
    end

    private

    def estimated_bytes
      (BYTES_PER_OBJECT * GC.stat(:heap_live_slots)) + Memory.resident.first.to_i
    end

    def write_at_once(pipe)
      text = Dump.without_collections { ObjectSpace.dump_all(output: :string) }
      pipe.write(text)
    ensure
      text&.clear
    end

    # The addresses of the names are wrong if objects have moved since the dump.
    def send_names(threads, work, compactions)
      names = Names.list(threads, work) << Stacks.of_fibers << source_files
      through("names") { |pipe| pipe.write(GC.stat(:compact_count) == compactions ? names : "", "end\n") }
    end

    # Compiled code keeps its path in a frozen String, however it was loaded.
    def source_files
      paths = ObjectSpace.each_object(String).select { |it| it.frozen? && it.getbyte(0) == "/".ord && SOURCE_PATH.match?(it.b) }
      paths.map { |path| "file\t#{path.b}\n" }.uniq.join.b
    end

    def through(ending)
      pipe = open_when_read("#{@stem}.#{ending}")
      pipe.fcntl(F_SETFL, 0)
      pipe.sync = true
      yield pipe
    ensure
      pipe&.close
    end

    # A blocking open would wait for ever if heapscope had gone.
    def open_when_read(path, waits = 0)
      File.open(path, File::WRONLY | File::NONBLOCK, binmode: true)
    rescue Errno::ENXIO
      raise if (waits += 1) > READER_WAITS

      IO.select(nil, nil, nil, READER_WAIT_SECONDS)
      retry
    end
  end
end
