# frozen_string_literal: true

module HeapscopeAgent
  # One process's directory in the spool, through which the agent posts events and takes orders. `record/spool.rs` lists
  # the files, and `record/protocol.rs` says what is in them.
  #
  # No descriptor stays open between calls, so it does not matter if a fork or a daemon closes all of its descriptors.
  class Mailbox
    # Whether some process holds the lock on this file. The system frees a lock however its holder ends, so this tells
    # whether that process still runs.
    def self.locked?(path)
      lock = File.new(path)
      !lock.flock(File::LOCK_SH | File::LOCK_NB)
    rescue Errno::ENOENT, Errno::EACCES
      false
    ensure
      lock&.close
    end

    # Writes a file, or raises if it is bigger than the process's `ulimit -f`. Writing past that limit would kill the
    # process with a signal.
    def self.write(path, bytes)
      raise Errno::EFBIG, path if bytes.bytesize > Process.getrlimit(:FSIZE).first

      File.binwrite(path, bytes, perm: 0o600)
    end

    def initialize(spool)
      @spool = spool
      @directory = "#{spool}/#{Process.pid}-#{Process.clock_gettime(Process::CLOCK_REALTIME, :microsecond)}"
      @has_orders = path("has-orders")
      @posted = 0
    end

    def open
      Dir.mkdir(@directory, 0o700) unless open?
    end

    def open?
      File.directory?(@directory)
    end

    # Makes or deletes the file `alive`. If the process ends while that file exists, the recorder knows that it was
    # killed.
    def alive=(is_alive)
      is_alive ? File.binwrite(path("alive"), "", perm: 0o600) : discard("alive")
    end

    def path(name)
      "#{@directory}/#{name}"
    end

    # Leaves an event for the recorder to find. It takes no lock, since a signal handler may call it. The file's name
    # has the process's id, because a dump's forks post to the same mailbox.
    def post(event, **fields)
      put("#{@posted += 1}-#{Process.pid}.event", { event: event }.merge(fields))
    end

    # Posts an event, and wakes the recorder so that it reads it at once.
    def post_urgent(event, **fields)
      post(event, **fields)
      wake_recorder
    end

    # Writes a file of JSON. It is renamed into place, so a reader never sees half of it.
    def put(name, fields)
      Mailbox.write(path("#{name}.draft"), Json.generate(fields))
      File.rename(path("#{name}.draft"), path(name))
    end

    # Removes the waiting orders and returns their JSON, oldest first, or nil if there are none. That usual case costs
    # one system call and allocates nothing.
    def take_orders
      return unless File.exist?(@has_orders)

      discard("has-orders")
      Dir.glob("*.order", base: @directory).sort.map { |name| File.binread(path(name)).tap { discard(name) } }
    end

    def recorder_runs?
      Mailbox.locked?("#{@spool}/lock")
    end

    def remove
      discard(*Dir.glob("*", base: @directory))
      Dir.rmdir(@directory)
    rescue SystemCallError
      nil
    end

    private

    def discard(*names)
      names.each do |name|
        File.unlink(path(name))
      rescue SystemCallError
        next
      end
    end

    # Writes a byte to the named pipe on which the recorder sleeps; see `record/wakeup.rs`. The pipe is opened for
    # reading too, so that the write can neither block nor raise SIGPIPE.
    def wake_recorder
      pipe = File.new("#{@spool}/bell", File::RDWR | File::NONBLOCK)
      pipe.write_nonblock("!", exception: false)
    rescue SystemCallError
      # The recorder looks again by itself.
      nil
    ensure
      pipe&.close
    end
  end
end
