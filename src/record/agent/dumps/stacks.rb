# frozen_string_literal: true

module HeapscopeAgent
  # Writes the lines about threads and fibers that `Dump` adds to a dump's `Names`. A `started` line says where one was
  # started, `doing` names its request or job, and the `frame` lines are its backtrace.
  module Stacks
    # If there are more threads or fibers than this, an evenly spread sample of them is listed.
    MOST_STACKS = 100
    MOST_FRAMES = 100
    # A fiber has a backtrace from Ruby 3.0.
    FIBER = Core.table(Fiber, :to_s, *(:backtrace_locations if Fiber.method_defined?(:backtrace_locations)))

    # `description` is the end of the thread's or fiber's `to_s`, which has the file and line where it was started.
    # `work` is the name of its request or job, and `work_ms` is how long that has been running.
    Stack = Struct.new(:address, :description, :frames, :work, :work_ms)

    class << self
      # Notes where the threads are, without letting any of them run. `describe` turns the result into lines.
      def capture(threads)
        sample(threads).map do |thread|
          description = THREAD[:to_s].bind_call(thread).b.sub(/\A\S+?0x\h+(?:@\S*)?/, "")
          unit = Work.on(thread) if HeapscopeAgent.const_defined?(:Work, false)
          Stack.new(Names.address(thread), description, frames(thread, THREAD), unit&.name, unit && Core.milliseconds_since(unit.began))
        end
      end

      def describe(stacks)
        stacks.map { |stack| lines(stack) }.join
      end

      # The lines for suspended fibers. A thread's first fiber is skipped: it has no start of its own, and is listed as
      # the thread.
      def of_fibers
        sample(ObjectSpace.each_object(Fiber).to_a).map do |fiber|
          text = FIBER[:to_s].bind_call(fiber).b.sub(/\A\S+?0x\h+/, "")
          text.match?(/:\d+ \(suspended\)/) ? lines(Stack.new(Names.address(fiber), text, frames(fiber, FIBER))) : ""
        end.join
      end

      private

      def sample(all)
        all.each_slice(all.size / MOST_STACKS + 1).map(&:last)
      end

      def frames(owner, methods)
        locations = methods[:backtrace_locations]&.bind_call(owner, 0, MOST_FRAMES).to_a
        locations.map { |it| [it.lineno, it.label, it.absolute_path || it.path] }
      end

      def lines(stack)
        file, number = stack.description.match(/\A[ @](.+):(\d+) \S+>\z/)&.captures
        file = File.realpath(file) if file && File.file?(file)
        doing = stack.work ? line("doing", stack.address, stack.work_ms, stack.work) : ""
        started = file ? line("started", stack.address, number, "", file) : ""
        doing + started + stack.frames.map { |frame| line("frame", stack.address, *frame) }.join
      end

      def line(kind, address, number, *texts)
        [kind, address, number, *texts.map { |text| text.to_s.b.tr("\t\r\n", " ") }].join("\t") << "\n"
      end
    end
  end
end
