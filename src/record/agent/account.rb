# frozen_string_literal: true

module HeapscopeAgent
  # Measures where the process's memory is. It loads Fiddle and has malloc give memory back, so it runs only in a fork of the
  # fork that dumps: a crash there costs nothing. `recording/account.rs` has the meaning of the figures.
  module Account
    WAITS = 1_000
    WAIT_SECONDS = 0.01
    ALLOCATORS = %w[jemalloc tcmalloc mimalloc].freeze
    EXTENSION = /\.(?:so|bundle)\z/.freeze

    class << self
      # Writes lines of a name and a value to `path`.
      def write(path)
        child = Original::FORK.call
        return wait_for(child) if child.to_i.positive?

        begin
          File.open(path, "wb", 0o600) { |file| measure { |*line| file.syswrite("#{line.join(' ')}\n") } }
        ensure
          Original::EXIT.call(0)
        end
      rescue SystemCallError
        nil
      end

      private

      def wait_for(child)
        WAITS.times { Original::WAIT.call(child, Process::WNOHANG) ? (return nil) : IO.select(nil, nil, nil, WAIT_SECONDS) }
        Process.kill(:KILL, child)
      end

      def measure(&note)
        note_heap(&note)
        name = allocator
        note.call("allocator", name)
        note.call("arena_max", ENV.fetch("MALLOC_ARENA_MAX", "0").to_i)
        $LOADED_FEATURES.grep(EXTENSION).each { |path| note.call("extension", path.b.tr("\r\n", " ")) }
        ask_malloc(&note) if name == "glibc" && load_fiddle
      end

      def note_heap
        slots = GC.stat(:heap_live_slots) + GC.stat(:heap_free_slots)
        pages = GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS.fetch(:HEAP_PAGE_SIZE, 16_384)
        yield "page_bytes", pages
        yield "free_slot_bytes", pages * GC.stat(:heap_free_slots) / slots
        yield "object_bytes", ObjectSpace.count_objects_size[:TOTAL]
      end

      def allocator
        libraries = Memory.read("/proc/self/maps").scan(%r{/lib[\w.-]+$}).uniq.join(" ") + RbConfig::CONFIG["MAINLIBS"].to_s
        ALLOCATORS.find { |name| libraries.include?(name) } || (libraries.match?(%r{/libc(?:\.so\.6|-2)}) ? "glibc" : "system")
      end

      # Only its C part, by its path: Bundler may forbid the gem, and the application's `require` must not run.
      def load_fiddle
        return true if $LOADED_FEATURES.any? { |path| path.end_with?("/fiddle.so") }

        built_in, prefix = RbConfig::CONFIG.values_at("rubyarchdir", "rubylibprefix")
        path = Dir.glob(["#{built_in}/fiddle.so", "#{prefix}/gems/*/extensions/*/*/fiddle-*/fiddle.so"]).first or return false
        Original::REQUIRE.call(path)
        Fiddle.define_singleton_method(:last_error=) { |_| nil }
      end

      def ask_malloc
        *arenas, total = malloc_report.split("</heap>")
        yield "malloc_bytes", sizes(total, "system", "current") + sizes(total, "total", "mmap")
        arenas.each { |arena| yield "arena_free_bytes", sizes(arena, "total", "fast") + sizes(arena, "total", "rest") }
        before = Memory.anonymous
        call("malloc_trim", 0)
        yield "trimmed_bytes", [before - Memory.anonymous, 0].max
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
        types = arguments.map { |argument| argument.is_a?(String) ? Fiddle::TYPE_VOIDP : Fiddle::TYPE_LONG }
        Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], types, Fiddle::TYPE_LONG).call(*arguments)
      end
    end
  end
end
