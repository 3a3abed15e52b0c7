# frozen_string_literal: true

module HeapscopeAgent
  # Measures where the process's memory is. It loads Fiddle and has malloc give memory back, so it runs only in a fork of the
  # fork that dumps: a crash there costs nothing. `recording/account.rs` has the meaning of the figures.
  module Account
    WAITS = 1_000
    WAIT_SECONDS = 0.01
    ALLOCATORS = %w[jemalloc tcmalloc mimalloc].freeze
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
        yield account.merge(of_malloc) if account[:allocator] == "glibc" && load_fiddle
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

      def of_malloc
        *arenas, total = malloc_report.split("</heap>")
        free = arenas.map { |arena| sizes(arena, "total", "fast") + sizes(arena, "total", "rest") }
        before = Resident.anonymous_bytes
        call("malloc_trim", 0)
        { malloc_bytes: sizes(total, "system", "current") + sizes(total, "total", "mmap"), arena_free_bytes: free,
          trimmed_bytes: [before - Resident.anonymous_bytes, 0].max }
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
