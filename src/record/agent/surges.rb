# frozen_string_literal: true

module HeapscopeAgent
  # Notes where the threads are when RSS jumps to a new height, and when it passes the size at which a dump is wanted.
  class Surges
    # Less than this between two polls is how any process grows.
    LEAST_BYTES = 3_000_000
    MOST_THREADS = 8
    MOST_FRAMES = 100
    # More than a poll allocates.
    OWN_OBJECTS = 20 * MOST_FRAMES * MOST_THREADS
    # After a dump for its size, the next is when it is this many times as large.
    NEXT_DUMP = 1.5

    def initialize(mailbox)
      @mailbox = mailbox
      @dump_at = ENV["HEAPSCOPE_DUMP_AT_RSS"]&.to_i
      @highest = nil
    end

    # Says whether a dump is due.
    def poll
      rss = Memory.resident.first or return false
      rise = rss - (@highest || rss)
      @highest = [rss, @highest.to_i].max
      is_large = @dump_at && rss >= @dump_at
      @dump_at = rss * NEXT_DUMP if is_large
      post([rise, 1].max, is_large) if rise >= LEAST_BYTES || is_large
      is_large
    end

    private

    # A thread that waits for its turn has just been running. Any other may be resting after its work.
    def post(bytes, is_large)
      others = Thread.list - [Thread.current]
      running = others.select { |thread| thread.status == "run" }
      threads = (running.empty? && is_large ? others : running).first(MOST_THREADS)
      time_ms = Process.clock_gettime(Process::CLOCK_REALTIME, :millisecond)
      surges = threads.map do |thread|
        { time_ms: time_ms, bytes: bytes / threads.size, work: Work.current(thread)&.name,
          backtrace: Code.places(thread.backtrace_locations(0, MOST_FRAMES).to_a) }
      end
      @mailbox.post(event: "surge", surges: surges) if surges.any?
    end
  end
end
