# frozen_string_literal: true

module HeapscopeAgent
  # Tells the recorder that a process has started and how it ends, and notices when the recorder has gone. Each
  # `Session` has one.
  class StatusReporter
    # Posts the `started` event. `origin` and `sampler` are as for `Session.new`, and `work` is how many objects the
    # process has allocated so far.
    def initialize(mailbox, origin, sampler, work)
      @mailbox = mailbox
      inherited = ({ work: work, own_bytes: Rss.anonymous_bytes.to_i } if origin == :fork)
      @start_event = { ruby: RUBY_VERSION, parent: Process.ppid, inherited: inherited, is_attached: origin == :attach, title: Names.title,
                       sampler: sampler }
      report_start
    end

    # Whether the recorder has been told of this process. On a full disk `report_start` fails, and `Session` repeats it
    # until it succeeds.
    def known?
      @start_event.nil?
    end

    def report_start
      @mailbox.open
      @mailbox.post_urgent("started", **@start_event)
      @mailbox.alive = true
      @start_event = nil
      Work.marks = JobMarks.new(@mailbox)
    rescue Errno::ENOSPC, Errno::EDQUOT
      nil
    end

    # Reports how the process is about to end, or takes that back if `ending` is nil. The totals of work are posted
    # first, since a fork that runs one job calls `exit!` as soon as the job is done.
    def note_ending(ending)
      return unless known?

      @mailbox.alive = ending.nil?
      Work.post(@mailbox)
      @mailbox.post_urgent("ending", ending: ending)
    end

    # If the recorder has gone, leaves the file `ended` in the process's `directory` in the recording. Without it, a
    # process that outlived its recorder would look as if it had been killed.
    def note_outlived(directory)
      File.binwrite("#{directory}/ended", "", perm: 0o600) if directory && !@mailbox.recorder_runs?
    rescue SystemCallError
      nil
    end

    # Cleans up, for a process that goes on without its recorder.
    def leave(directory)
      note_outlived(directory)
      @mailbox.remove
    end

    # Whether the recorder has ended, or someone has deleted the mailbox.
    def abandoned?
      !@mailbox.recorder_runs? || (known? && !@mailbox.open?)
    end
  end
end
