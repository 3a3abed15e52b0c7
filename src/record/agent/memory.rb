# frozen_string_literal: true

module HeapscopeAgent
  # What Linux says of this process's memory, in bytes. Elsewhere every answer is nil.
  module Memory
    # For versions 2 and 1 of control groups: the mount, and the names of the limit, the use, and the cache that can be dropped.
    CONTROL_GROUPS = { "" => %w[/sys/fs/cgroup memory.max memory.current inactive_file],
                       "memory" => %w[/sys/fs/cgroup/memory memory.limit_in_bytes memory.usage_in_bytes total_inactive_file] }.freeze

    FIGURES = %w[VmRSS VmHWM RssAnon VmSwap].map { |name| /^#{name}:\s*(\d+)/ }.freeze

    class << self
      # Now, the most so far, the part that is not mapped files, and what is swapped out.
      def resident
        status = read("/proc/self/status")
        FIGURES.map { |pattern| kibibytes(status, pattern) }
      end

      def anonymous
        resident[2]
      end

      # Whether the machine and the container both have `bytes` to spare.
      def spare?(bytes)
        [kibibytes(read("/proc/meminfo"), /^MemAvailable:\s*(\d+)/), *room_in_groups].compact.all? { |room| room >= bytes }
      end

      # As bytes, since a program's name is in some of these files.
      def read(path)
        File.binread(path)
      rescue SystemCallError
        ""
      end

      private

      def room_in_groups
        read("/proc/self/cgroup").scan(/^\d+:(memory|):(.*)$/).flat_map do |controller, path|
          mount, *files = CONTROL_GROUPS[controller]
          steps = path.split("/").drop(1)
          (0..steps.size).map { |depth| room_in(File.join(mount, *steps.first(depth)), *files) }
        end
      end

      def room_in(group, limit_file, use_file, cache_key)
        limit = read("#{group}/#{limit_file}")[/\A\d+/] or return
        limit.to_i - read("#{group}/#{use_file}").to_i + read("#{group}/memory.stat")[/^#{cache_key} (\d+)/, 1].to_i
      end

      def kibibytes(text, pattern)
        text[pattern, 1]&.then { |number| number.to_i * 1024 }
      end
    end
  end
end
