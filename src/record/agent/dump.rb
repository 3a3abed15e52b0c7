# frozen_string_literal: true

require "objspace"

module HeapscopeAgent
  # Writes a heap dump of one moment, after a full collection.
  module Dump
    # Ruby 3.0 to 3.3 let other threads run at every write. The dump then mixes moments, and one busy
    # thread makes it take many times as long.
    SHARES_THE_LOCK = RUBY_VERSION.match?(/\A3\.[0-3]\./)
    NAP_SECONDS = 0.02

    class << self
      # Yields between the collection and the dump. Raises if the file cannot be written.
      def write(path)
        surviving_the_size_limit do
          File.open(path, "wb", 0o600) do |file|
            alone do
              GC.start
              yield if block_given?
              ObjectSpace.dump_all(output: file)
              file.close
            end
          end
        end
      end

      # For `heapscope snapshot`, which waits for the answer beside the dump.
      def answer(path)
        compactions = nil
        write(path) { compactions = GC.stat(:compact_count) }
        Names.write(path.sub(/json\z/, "names"), compactions, GC.stat(:total_allocated_objects))
        reply(path, "ok")
      rescue StandardError => e
        reply(path, "no #{e.message}")
      end

      # Under `ulimit -f` a write past the limit would kill the process, instead of failing.
      def surviving_the_size_limit
        return yield if Process.getrlimit(:FSIZE).first == Process::RLIM_INFINITY

        previous = Signal.trap("XFSZ", "IGNORE")
        begin
          yield
        ensure
          Signal.trap("XFSZ", previous)
        end
      end

      private

      def reply(path, text)
        File.write("#{path}.draft", text)
        File.rename("#{path}.draft", path.sub(/json\z/, "answer"))
      end

      # Holds every other thread at its next call of a C method. Other events would slow the program for good.
      def alone
        return yield unless SHARES_THE_LOCK

        dumper = Thread.current
        gate = TracePoint.new(:c_call) { nap while gate.enabled? && dumper.alive? && !Thread.current.equal?(dumper) }
        gate.enable
        yield
      ensure
        gate&.disable
      end

      # Not `sleep`, which would let a fiber scheduler switch where the application does not expect it.
      def nap
        return IO.select(nil, nil, nil, NAP_SECONDS) unless Fiber.respond_to?(:blocking)

        Fiber.blocking { IO.select(nil, nil, nil, NAP_SECONDS) }
      end
    end
  end
end
