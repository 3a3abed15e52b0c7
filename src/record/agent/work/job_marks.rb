# frozen_string_literal: true

module HeapscopeAgent
  # Keeps a symbolic link in the mailbox for each job that is running, so that the recorder can name the job of a kill.
  # `Work` calls it, and `Mailbox::running_jobs` in `record/spool.rs` reads the links.
  #
  # A job can run out of memory within one call of C code. The agent's thread gets no turn then, and can post nothing.
  class JobMarks
    MOST_NAME_BYTES = 200

    def initialize(mailbox)
      @mailbox = mailbox
    end

    # The link's text is the peak of RSS when the job began, a space, and the job's name.
    def add(unit)
      File.symlink("#{unit.starting_peak} #{unit.name.b.delete("\0")[0, MOST_NAME_BYTES]}", path) if unit.kind == "job"
    rescue SystemCallError
      # The disk is full, or the recording has ended.
      nil
    end

    def remove(unit)
      File.unlink(path) if unit.kind == "job"
    rescue SystemCallError
      nil
    end

    private

    def path
      @mailbox.path("#{Threads.fiber_id}.job")
    end
  end
end
