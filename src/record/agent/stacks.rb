# frozen_string_literal: true

module HeapscopeAgent
  # Lists where threads and fibers were started, where they are now and what work they do, as lines for a dump's names.
  module Stacks
    # Of more, an even sample is listed.
    MOST_STACKS = 100
    MOST_FRAMES = 100
    # A fiber has a backtrace from Ruby 3.0.
    FIBER = Core.table(Fiber, :to_s, *(:backtrace_locations if Fiber.method_defined?(:backtrace_locations)))

    class << self
      def of_threads
        sample(Threads.of_application).map do |thread|
          unit = Work.on(thread) if defined?(Work)
          doing = unit ? line("doing", thread, 0, unit.name) : ""
          doing + lines(thread, THREAD, THREAD[:to_s].bind_call(thread).b.sub(/\A\S+?0x\h+(?:@\S*)?/, ""))
        end.join
      end

      # A thread's first fiber has no start of its own, and is listed as the thread.
      def of_fibers
        sample(ObjectSpace.each_object(Fiber).to_a).map do |fiber|
          text = FIBER[:to_s].bind_call(fiber).b.sub(/\A\S+?0x\h+/, "")
          text.match?(/:\d+ \(suspended\)/) ? lines(fiber, FIBER, text) : ""
        end.join
      end

      private

      def sample(all)
        all.each_slice(all.size / MOST_STACKS + 1).map(&:last)
      end

      def lines(owner, methods, description)
        file, number = description.match(/\A[ @](.+):(\d+) \S+>\z/)&.captures
        frames = methods[:backtrace_locations]&.bind_call(owner, 0, MOST_FRAMES).to_a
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
