# frozen_string_literal: true

module HeapscopeAgent
  # Measures where the process's memory is. It loads Fiddle and has malloc give memory back, so it runs only in a fork of the
  # fork that dumps: a crash there costs nothing. `recording/account.rs` has the meaning of the figures.
  module Account
    WAITS = 1_000
    WAIT_SECONDS = 0.01
    ALLOCATORS = %w[jemalloc tcmalloc mimalloc].freeze
    # jemalloc's `MALLCTL_ARENAS_ALL`.
    ALL_ARENAS = 4096
    EXTENSION = /\.(?:so|bundle)\z/.freeze
    # malloc reads it once, when the process starts.
    ARENA_MAX = ENV["MALLOC_ARENA_MAX"].to_i
    BUILD = (defined?(RbConfig) ? RbConfig::CONFIG.slice("MAINLIBS", "rubyarchdir", "rubylibprefix") : {}).freeze

    class << self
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
        # This fork ignores SIGCHLD, so a child that has ended is simply gone.
        nil
      end

      # Yields before malloc is asked and again after, so that a crash in between loses only malloc's part.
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

      def allocator
        maps = File.exist?("/proc/self/maps") ? File.binread("/proc/self/maps") : ""
        libraries = maps.scan(%r{/lib[\w.-]+$}).uniq.join(" ") + BUILD["MAINLIBS"].to_s
        ALLOCATORS.find { |name| libraries.include?(name) } || (libraries.match?(%r{/libc(?:\.so\.6|-2)}) ? "glibc" : "system")
      end

      # Only its C part, by its path: Bundler may forbid the gem, and the application's `require` must not run.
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
          trimmed_bytes: given_back { call("malloc_trim", 0) } }
      end

      # jemalloc brings its statistics up to date when `epoch` is written. Its own bookkeeping is neither free nor the program's.
      def of_jemalloc
        call("mallctl", "epoch", 0, 0, [1].pack("Q"), 8)
        held = jemalloc_number("stats.resident") - jemalloc_number("stats.metadata")
        { malloc_bytes: held, arena_free_bytes: [[held - jemalloc_number("stats.allocated"), 0].max],
          trimmed_bytes: given_back { call("mallctl", "arena.#{ALL_ARENAS}.purge", 0, 0, 0, 0) } }
      end

      # It can be built without them, or with a prefix on its functions.
      def jemalloc_keeps_statistics?
        jemalloc_number("stats.allocated").positive?
      rescue Fiddle::DLError
        false
      end

      # 0 for a name that it does not know.
      def jemalloc_number(name)
        number = [0].pack("J")
        call("mallctl", name, number, [number.bytesize].pack("J"), 0, 0)
        number.unpack1("J")
      end

      def given_back
        before = Resident.anonymous_bytes
        yield
        [before - Resident.anonymous_bytes, 0].max
      end

      def malloc_report
        buffer = "\0".b * (1 << 21)
        stream = call("fmemopen", buffer, buffer.bytesize, "w")
        call("malloc_info", 0, stream)
        call("fclose", stream)
        buffer.unpack1("Z*")
      end

      def sizes(xml, tag, type)
        xml[/<#{tag} type="#{type}"[^>]* size="(\d+)"/, 1].to_i
      end

      def call(name, *arguments)
        types = arguments.map { |argument| c_type(argument.is_a?(String) ? "VOIDP" : "LONG") }
        Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], types, c_type("LONG")).call(*arguments)
      end

      # From Ruby 3.2, the `TYPE_` constants are in the part of Fiddle that is not loaded.
      def c_type(name)
        defined?(Fiddle::Types) ? Fiddle::Types.const_get(name) : Fiddle.const_get("TYPE_#{name}")
      end
    end
  end
end
