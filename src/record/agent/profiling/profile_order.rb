# frozen_string_literal: true

module HeapscopeAgent
  # One order of `heapscope profile`: its settings, its deadline, and the files in which this process answers.
  # `ProfileRun` runs the profiler for it, and `record/profiling.rs` describes the files.
  class ProfileOrder
    # At most this many results wait for the agent's thread to write them. While there are more, new units are not
    # profiled.
    MOST_UNWRITTEN = 20
    # At most this many names of units are reported in the outcome.
    MOST_NAMES = 20
    # In a busy process, loading and starting a profiler can take seconds. Up to this long does not count towards the
    # profile's duration.
    START_SECONDS = 20

    # Matches the format at the end of a name such as `IssuesController#index.csv`. An `--only` without a format takes
    # every format of the action.
    FORMAT = /(#\w+)\.\w+\z/.freeze

    attr_reader :interval, :only
    attr_accessor :mode

    def initialize(order)
      directory, @mode, @interval, @milliseconds, @only = order.fetch_values(:directory, :mode, :interval, :milliseconds, :only)
      count_time_from(Core.now + START_SECONDS)
      @directory = directory
      @mailbox = Mailbox.new(directory).tap(&:open)
      @unwritten = []
      @written = 0
      @names = {}
    end

    def count_time_from(moment)
      @deadline = @milliseconds && (moment + (@milliseconds / 1000.0))
    end

    # Whether the profile should end. An order with a deadline is for a running process, and ends at once if there is no
    # profiler. One without is for a command, which may load a profiler later.
    def over?(has_profiler)
      orphaned? || (@deadline && (!has_profiler || Core.now > @deadline))
    end

    def path(name)
      @mailbox.path(name)
    end

    # Remembers that a unit of this name has run.
    def note(unit)
      @names[unit.name] = true if @names.size < MOST_NAMES
    end

    # Whether this unit should be profiled.
    def wants?(unit)
      @unwritten.size < MOST_UNWRITTEN && (!@only || named?(unit.name) || named?(unit.name.b.sub(FORMAT, '\1')))
    end

    # Queues results for `write`. Each writer is a lambda that writes one file. `is_shared` says that other units were
    # sampled too, which matters only under `--only`.
    def add(writers, is_shared:)
      writers.each { |writer| @unwritten << [writer, @only && is_shared ? "shared" : "part"] }
    end

    # Writes the results that are queued now, and no later ones. A busy application adds them faster than they are
    # written, so the loop might never end.
    def write
      @unwritten.size.times do
        writer, kind = @unwritten.shift
        break unless writer

        name = (@written += 1).to_s
        writer.call(@mailbox.path(name))
        File.rename(@mailbox.path(name), @mailbox.path("#{name}.#{kind}"))
      end
    end

    # Writes the remaining results, and then the file `outcome`, which tells heapscope that this process is done.
    def close(**outcome)
      return clear_away if orphaned?

      write
      @mailbox.put("outcome", mode: @mode, names: @names.keys, **outcome)
    end

    private

    def named?(name)
      File.fnmatch?(@only, name, File::FNM_NOESCAPE | File::FNM_DOTMATCH)
    end

    # Whether the `heapscope profile` that gave the order has ended, in whatever way.
    def orphaned?
      !Mailbox.locked?("#{@directory}/lock")
    end

    # Deletes the order's directory, which a `heapscope profile` that was killed has left behind.
    def clear_away
      @mailbox.remove
      File.unlink("#{@directory}/lock")
      Dir.rmdir(@directory)
    rescue SystemCallError
      # It is gone already, or is another user's.
      nil
    end
  end
end
