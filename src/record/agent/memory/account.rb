# frozen_string_literal: true

module HeapscopeAgent
  # Measures how the process's memory divides into live objects, Ruby's free slots and malloc's free memory. `Dumper`
  # calls it for each dump from a fork, and `recording/account.rs` says what each figure means.
  #
  # Asking malloc takes Fiddle, and one measurement makes malloc give memory back. Neither may happen in the
  # application. So this runs in a fork of the fork that dumps, where a crash costs only these figures.
  module Account
    # The measuring fork is killed after this many waits, which is ten seconds.
    WAITS = 1_000
    WAIT_SECONDS = 0.01
    ALLOCATORS = %w[jemalloc tcmalloc mimalloc].freeze
    # jemalloc's `MALLCTL_ARENAS_ALL`.
    ALL_ARENAS = 4096
    EXTENSION = /\.(?:so|bundle)\z/.freeze
    # The limit on glibc's arenas, or 0. It is read now because malloc, too, reads it only when the process starts.
    ARENA_MAX = ENV["MALLOC_ARENA_MAX"].to_i
    # What Ruby was linked with, and where its extensions are installed.
    BUILD = (defined?(RbConfig) ? RbConfig::CONFIG.slice("MAINLIBS", "rubyarchdir", "rubylibprefix") : {}).freeze

    class << self
      # Forks, has the fork measure and post an `account` event, and waits for it to end.
      def post(mailbox, dump_number)
        child = QuietFork.call
        return wait_for(child) if child.positive?

        begin
          Faults.contain { measure { |account| mailbox.post("account", account: account.merge(dump: dump_number)) } }
        ensure
          Process.exit!(0)
        end
      end

      private

      def wait_for(child)
        WAITS.times { Process.wait(child, Process::WNOHANG) ? (return nil) : File.select(nil, nil, nil, WAIT_SECONDS) }
        Process.kill(:KILL, child)
      rescue Errno::ECHILD
        # The dump's fork ignores SIGCHLD, so there is nothing to wait for once its child has ended.
        nil
      end

      # Yields the figures twice: first those of Ruby's heap, and then with malloc's added. If asking malloc crashes,
      # the first have been posted already.
      def measure
        account = of_heap.merge(allocator: allocator, arena_max: ARENA_MAX.abs, extensions: $LOADED_FEATURES.grep(EXTENSION))
        yield account
        case account[:allocator]
        when "glibc" then yield account.merge(of_glibc) if load_fiddle
        when "jemalloc" then yield account.merge(of_jemalloc) if load_fiddle && jemalloc_keeps_statistics?
        end
      end

      def of_heap
        slots = GC.stat(:heap_live_slots) + GC.stat(:heap_free_slots)
        pages = GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS.fetch(:HEAP_PAGE_SIZE, 16_384)
        { page_bytes: pages, free_slot_bytes: pages * GC.stat(:heap_free_slots) / slots,
          object_bytes: ObjectSpace.count_objects_size[:TOTAL] }
      end

      # The name of the malloc in use, going by the libraries that are mapped or were linked in.
      def allocator
        maps = File.exist?("/proc/self/maps") ? File.binread("/proc/self/maps") : ""
        libraries = maps.scan(%r{/lib[\w.-]+$}).uniq.join(" ") + BUILD["MAINLIBS"].to_s
        ALLOCATORS.find { |name| libraries.include?(name) } || (libraries.match?(%r{/libc(?:\.so\.6|-2)}) ? "glibc" : "system")
      end

      # Loads the C part of Fiddle by its path, and says whether it is there. A plain `require "fiddle"` will not do:
      # Bundler may forbid the gem, and the application may have overridden `require`.
      def load_fiddle
        return true if $LOADED_FEATURES.any? { |path| path.end_with?("/fiddle.so") }

        patterns = ["#{BUILD['rubyarchdir']}/fiddle.so", "#{BUILD['rubylibprefix']}/gems/*/extensions/*/*/fiddle-*/fiddle.so"]
        path = Dir.glob(patterns).first or return false
        REQUIRE.call(path)
        Fiddle.define_singleton_method(:last_error=) { |_| nil }
      end

      def of_glibc
        *arenas, total = malloc_report.split("</heap>")
        free = arenas.map { |arena| sizes(arena, "total", "fast") + sizes(arena, "total", "rest") }
        { malloc_bytes: sizes(total, "system", "current") + sizes(total, "total", "mmap"), arena_free_bytes: free,
          trimmed_bytes: rss_freed_by { call("malloc_trim", 0) } }
      end

      # jemalloc brings its statistics up to date when `epoch` is written. Its own metadata is subtracted, since that is
      # neither free nor the application's.
      def of_jemalloc
        call("mallctl", "epoch", 0, 0, [1].pack("Q"), 8)
        held = jemalloc_number("stats.resident") - jemalloc_number("stats.metadata")
        { malloc_bytes: held, arena_free_bytes: [[held - jemalloc_number("stats.allocated"), 0].max],
          trimmed_bytes: rss_freed_by { call("mallctl", "arena.#{ALL_ARENAS}.purge", 0, 0, 0, 0) } }
      end

      # jemalloc can be built without statistics, or with a prefix on its functions, so that `mallctl` is not found.
      def jemalloc_keeps_statistics?
        jemalloc_number("stats.allocated").positive?
      rescue Fiddle::DLError
        false
      end

      # One of jemalloc's statistics, or 0 if it does not know the name.
      def jemalloc_number(name)
        number = [0].pack("J")
        call("mallctl", name, number, [number.bytesize].pack("J"), 0, 0)
        number.unpack1("J")
      end

      # The bytes by which RSS falls while the block runs.
      def rss_freed_by
        before = Rss.anonymous_bytes
        yield
        [before - Rss.anonymous_bytes, 0].max
      end

      # The XML of glibc's `malloc_info`. It has a `<heap>` for each arena, and then the totals.
      def malloc_report
        buffer = "\0".b * (1 << 21)
        stream = call("fmemopen", buffer, buffer.bytesize, "w")
        call("malloc_info", 0, stream)
        call("fclose", stream)
        buffer.unpack1("Z*")
      end

      # The `size` of an element such as `<total type="fast" count="3" size="192"/>`.
      def sizes(xml, tag, type)
        xml[/<#{tag} type="#{type}"[^>]* size="(\d+)"/, 1].to_i
      end

      # Calls a C function. A String is passed as a pointer, and any other argument as a long.
      def call(name, *arguments)
        types = arguments.map { |argument| c_type(argument.is_a?(String) ? "VOIDP" : "LONG") }
        Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], types, c_type("LONG")).call(*arguments)
      end

      # From Ruby 3.2 on, the `TYPE_` constants are defined in the Ruby part of Fiddle, which is not loaded here.
      def c_type(name)
        defined?(Fiddle::Types) ? Fiddle::Types.const_get(name) : Fiddle.const_get("TYPE_#{name}")
      end
    end
  end
end
