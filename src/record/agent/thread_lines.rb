# frozen_string_literal: true

module HeapscopeAgent
  # A fork ends the other threads, and with them what their stacks hold. So their lines of the dump are written before it.
  module ThreadLines
    class << self
      def of(threads)
        own = threads.grep(OwnThread)
        others = threads.grep_v(OwnThread)
        fibers = others.flat_map { |thread| ObjectSpace.reachable_objects_from(thread).grep(Fiber) }
        lines = [*[MAIN_RACTOR].compact, *others, *fibers].map { |object| line(object) }
        # The agent's stacks are no part of the application.
        lines += own.map { |thread| line(thread).sub(/"references":\[.*?\], /, "").sub(/"memsize":\d+/, '"memsize":40') }
        lines.join("\n") << "\n"
      end

      # The thread, and what it and its fibers refer to.
      def held_by(thread)
        held = ObjectSpace.reachable_objects_from(thread)
        [thread] + held + held.grep(Fiber).flat_map { |fiber| ObjectSpace.reachable_objects_from(fiber) }
      end

      private

      def line(object)
        ObjectSpace.dump(object).b.chomp
      end
    end
  end
end
