# frozen_string_literal: true

module HeapscopeAgent
  # A fork ends the other threads, and with them what their stacks hold. So their lines of the dump are written before it.
  module ThreadLines
    class << self
      def of(threads)
        own, others = threads.partition { |thread| thread.is_a?(OwnThread) }
        fibers = others.flat_map { |thread| ObjectSpace.reachable_objects_from(thread).grep(Fiber) }
        lines = [keeper_line, *(others + fibers).map { |object| line(object) }]
        # The agent's stacks are no part of the application.
        lines += own.map { |thread| line(thread).sub(/"references":\[.*?\], /, "").sub(/"memsize":\d+/, '"memsize":40') }
        lines.join("\n") << "\n"
      end

      private

      def line(object)
        ObjectSpace.dump(object).b.chomp
      end

      # What holds the threads: their Ractor, or before Ruby 3.0 the first root.
      def keeper_line
        return line(Ractor.current) if defined?(Ractor)

        held = ObjectSpace.reachable_objects_from_root.to_a.assoc("vm").last.map do |object|
          ObjectSpace::InternalObjectWrapper === object ? object.inspect[/0x\h+/] : Names.address(object) # rubocop:disable Style/CaseEquality
        end
        %({"type":"ROOT", "root":"vm", "references":#{held.compact}})
      end
    end
  end
end
