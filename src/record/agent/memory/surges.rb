# frozen_string_literal: true

module HeapscopeAgent
  # Reports what the threads are doing when RSS jumps to a new peak, so that `diagnose` can name the line or the job.
  # `Session` polls it, and `record/page_faults.rs` divides each jump among the threads.
  #
  # While the sampler of `Allocations` runs, that knows the lines, so only each thread's request or job is reported.
  class Surges
    # A surge is posted each time that the peak of RSS has risen by this much, however long that took.
    LEAST_BYTES = 3_000_000
    # RSS is read only once the process has used this much CPU time since the last poll. Touching `LEAST_BYTES` of
    # memory takes longer, so nothing is missed, and an idle process pays nothing.
    LEAST_CPU_SECONDS = 0.0005
    RISING_SECONDS = 5
    MOST_THREADS = 25
    MOST_FRAMES = 100
    # An upper bound on the objects that describing the threads allocates.
    OWN_OBJECTS = 20 * MOST_FRAMES * MOST_THREADS

    def initialize(mailbox)
      @mailbox = mailbox
      @highest = nil
      @unposted = 0
      @cpu_seconds = -1
      @rising_until = 0
    end

    # Whether RSS has lately reached a new peak. A jump may then be under way, and `Session` polls more often.
    def rising?
      Core.now < @rising_until
    end

    def poll
      return if cpu_seconds - @cpu_seconds < LEAST_CPU_SECONDS

      rise = measure
      @rising_until = Core.now + RISING_SECONDS if rise >= LEAST_BYTES / 3
      @unposted += [rise, 0].max
    ensure
      @cpu_seconds = cpu_seconds
    end

    def due?
      @unposted >= LEAST_BYTES
    end

    def post_rise
      post(@unposted, suspect_threads)
    ensure
      @unposted = 0
    end

    # Posts a surge however little RSS has risen, for a dump that `--dump-at-rss` has caused.
    def note_large
      post([measure, 1].max, suspect_threads)
    end

    private

    def cpu_seconds
      Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
    end

    # Reads RSS, and returns by how many bytes it is above the highest earlier reading. That is negative if it is below.
    def measure
      rss = Rss.bytes or return 0
      PeakRss.note(rss)
      rise = rss - (@highest || rss)
      @highest = [rss, @highest.to_i].max
      rise
    end

    # This is also true of a thread that only waits for the GVL, and so has just been running.
    def running?(thread)
      THREAD[:status].bind_call(thread) == "run"
    end

    # The threads that may have caused the jump, likeliest first. Waiting threads count too, since a job that loads rows
    # mostly waits for the database. The recorder works out which of them touched the memory.
    def suspect_threads
      running, waiting = Threads.of_application.partition { |thread| running?(thread) }
      at_work, others = waiting.partition { |thread| Work.on(thread) }
      (running + at_work + others).first(MOST_THREADS)
    end

    def post(bytes, threads)
      @mailbox.post_urgent("surge", bytes: bytes, threads: threads.map { |thread| describe(thread) })
    end

    def describe(thread)
      unit = Work.on(thread)
      { thread: Threads.native_id(thread), time_ms: Core.unix_ms, is_waiting: !running?(thread),
        work: unit&.name, run_grew_bytes: unit ? PeakRss.rise_during(unit) : 0,
        backtrace: Allocations.running? ? [] : Code.places(Code.frames(Threads.locations(thread, MOST_FRAMES))) }
    end
  end
end
