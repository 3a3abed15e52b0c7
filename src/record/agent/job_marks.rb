# frozen_string_literal: true

module HeapscopeAgent
  # Leaves a link in the mailbox for each job that is running. A job can run out of memory in one call of C code, during which
  # the agent's thread gets no turn, and then only its link tells heapscope what it was.
  class JobMarks
    MOST_NAME_BYTES = 200

    def initialize(mailbox)
      @mailbox = mailbox
    end

    def add(unit)
      File.symlink("#{unit.level} #{unit.name.b.delete("\0")[0, MOST_NAME_BYTES]}", path) if unit.kind == "job"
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
