# frozen_string_literal: true

module HeapscopeAgent
  # Notes where the threads are when RSS rises to a new height, and when a dump is taken for the process's size.
  class Surges
    # The threads are noted each time that RSS has risen by this much, however long that took.
    LEAST_BYTES = 3_000_000
    # Touching that much memory takes longer than this, so an idle process does not pay for reading its RSS.
    LEAST_CPU_SECONDS = 0.0005
    RISING_SECONDS = 5
    MOST_THREADS = 8
    MOST_FRAMES = 100
    # More than a poll allocates.
    OWN_OBJECTS = 20 * MOST_FRAMES * MOST_THREADS

    def initialize(mailbox)
      @mailbox = mailbox
      @highest = nil
      @unposted = 0
      @cpu_seconds = -1
      @rising_until = 0
    end

    # Whether RSS has lately reached a new height, so that a jump may be under way.
    def rising?
      Core.now < @rising_until
    end

    def poll
      return if cpu_seconds - @cpu_seconds < LEAST_CPU_SECONDS

      rise = measure
      @rising_until = Core.now + RISING_SECONDS if rise >= LEAST_BYTES / 3
      @unposted += [rise, 0].max
      return if @unposted < LEAST_BYTES

      post(@unposted, suspect_threads(rise))
      @unposted = 0
    ensure
      @cpu_seconds = cpu_seconds
    end

    # If no thread is running, any of them may be resting after its work.
    def note_large
      running = running_threads
      post([measure, 1].max, running.empty? ? Threads.of_application : running)
    end

    private

    def cpu_seconds
      Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
    end

    # By how much RSS is above its highest so far.
    def measure
      rss = Resident.bytes or return 0
      Work.note_level(rss)
      rise = rss - (@highest || rss)
      @highest = [rss, @highest.to_i].max
      rise
    end

    # A thread that waits for its turn has just been running.
    def running_threads
      Threads.of_application.select { |thread| THREAD[:status].bind_call(thread) == "run" }
    end

    # A job that loads rows mostly waits for the database. So if no thread is running, it is those whose work began before the rise.
    def suspect_threads(rise)
      running = running_threads
      return running if running.any?

      Threads.of_application.select { |thread| Work.on(thread)&.then { |unit| Work.rise_during(unit) >= rise } }
    end

    def post(bytes, all_threads)
      threads = all_threads.first(MOST_THREADS)
      surges = threads.map do |thread|
        unit = Work.on(thread)
        { time_ms: Core.unix_ms, bytes: bytes / threads.size, work: unit&.name, run_grew_bytes: unit ? Work.rise_during(unit) : 0,
          backtrace: Code.places(Code.frames(Threads.locations(thread, MOST_FRAMES))) }
      end
      @mailbox.post_urgent("surges", surges: surges) if surges.any?
    end
  end
end
