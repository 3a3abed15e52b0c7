# frozen_string_literal: true

module HeapscopeAgent
  # Writes the dump's lines for threads and their fibers ahead of time, for `ForkedDump` and `LastThreads`.
  #
  # A fork has none of the other threads, so in its dump whatever their stacks held would look like garbage. The
  # recorder puts these lines in place of the ones that the dump has for the same objects.
  module ThreadLines
    class << self
      def of(threads)
        own = threads.grep(OwnThread)
        others = threads.grep_v(OwnThread)
        fibers = others.flat_map { |thread| ObjectSpace.reachable_objects_from(thread).grep(Fiber) }
        lines = [*[MAIN_RACTOR].compact, *others, *fibers].map { |object| line(object) }
        # The agent's threads are shown as holding nothing, since their stacks are no part of the application.
        lines += own.map { |thread| line(thread).sub(/"references":\[.*?\], /, "").sub(/"memsize":\d+/, '"memsize":40') }
        lines.join("\n") << "\n"
      end

      # The thread, and what it and its fibers refer to.
      def held_by(thread)
        held = ObjectSpace.reachable_objects_from(thread)
        [thread] + held + held.grep(Fiber).flat_map { |fiber| ObjectSpace.reachable_objects_from(fiber) }
      end

      # Removes from the lines of the current thread and its fiber every reference to an object that is not in `held`.
      #
      # A thread that writes its own line has the agent's temporary objects on its stack. By the time of the dump, other
      # objects may have those addresses, and would seem to be held by the thread.
      def without_temporaries(lines, held)
        kept = held.to_h { |object| [address(object), true] }
        owners = [Thread.current, *ObjectSpace.reachable_objects_from(Thread.current).grep(Fiber)].map { |it| address(it) }
        lines.each_line.map do |line|
          next line unless owners.include?(line[/0x\h+/]&.hex)

          line.sub(/"references":\[.*?\]/) do |references|
            %("references":[#{references.scan(/"0x\h+"/).select { |it| kept.key?(it[1..].hex) }.join(', ')}])
          end
        end.join
      end

      private

      # The object's address as an Integer. Ruby returns its internal objects in wrappers, whose `inspect` shows the
      # real address.
      def address(object)
        is_wrapper = ObjectSpace::InternalObjectWrapper === object # rubocop:disable Style/CaseEquality
        (is_wrapper ? object.inspect[/0x\h+/] : Names.address(object)).hex
      end

      def line(object)
        ObjectSpace.dump(object).b.chomp
      end
    end
  end
end
