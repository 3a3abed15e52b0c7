# frozen_string_literal: true

module HeapscopeAgent
  # Lists where threads and fibers were started, where they are now and what work they do, as lines for a dump's names.
  module Stacks
    # Of more, an even sample is listed.
    MOST_STACKS = 100
    MOST_FRAMES = 100
    THREAD_TO_S = Thread.instance_method(:to_s)
    FIBER_TO_S = Fiber.instance_method(:to_s)

    class << self
      def of_threads
        sample(Thread.list).map do |thread|
          unit = Work.current(thread) if defined?(Work)
          doing = unit ? line("doing", thread, 0, unit.name) : ""
          doing + lines(thread, THREAD_TO_S.bind_call(thread).b.sub(/\A\S+?0x\h+(?:@\S*)?/, ""))
        end.join
      end

      # A thread's first fiber has no start of its own, and is listed as the thread.
      def of_fibers
        sample(ObjectSpace.each_object(Fiber).to_a).map do |fiber|
          text = FIBER_TO_S.bind_call(fiber).b.sub(/\A\S+?0x\h+/, "")
          text.match?(/:\d+ \(suspended\)/) ? lines(fiber, text) : ""
        end.join
      end

      private

      def sample(all)
        all.each_slice(all.size / MOST_STACKS + 1).map(&:last)
      end

      def lines(owner, description)
        file, number = description.match(/\A[ @](.+):(\d+) \S+>\z/)&.captures
        frames = (owner.backtrace_locations(0, MOST_FRAMES) if owner.respond_to?(:backtrace_locations)).to_a
        file = File.realpath(file) if file && File.file?(file)
        started = file ? line("started", owner, number, "", file) : ""
        started + frames.map { |it| line("frame", owner, it.lineno, it.label, it.absolute_path || it.path) }.join
      end

      def line(kind, owner, number, *texts)
        [kind, Names.address(owner), number, *texts.map { |text| text.to_s.b.tr("\t\r\n", " ") }].join("\t") << "\n"
      end
    end
  end
end
