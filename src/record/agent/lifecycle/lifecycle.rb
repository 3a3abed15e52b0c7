# frozen_string_literal: true

# The agent's entry points. `boot/objspace.rb` calls `boot` and `attach.rb` calls `attach`. `Hooks` call the others when
# the process forks, ends abruptly or starts a Ractor. Each process that is being recorded has one `Session`.
module HeapscopeAgent
  PID_NAMESPACE = "/proc/self/ns/pid"

  @session = @outermost_pid = nil
  @is_hooked = false

  class << self
    # Starts the agent in a process that is just starting. `spool` is the directory that it shares with the recorder.
    def boot(spool)
      read_config(spool)
      @outermost_pid = (ENV["HEAPSCOPE_OUTERMOST"] ||= Process.pid.to_s).to_i
      start(:boot)
      Faults.contain_on_app_thread { hook_in(may_trap: true) && trace_from_start } if @session
    end

    # Starts the agent in a process that is already running, or raises with the reason why it cannot.
    #
    # `may_trap` is false if C code handles SIGCHLD or the application ignores it. Ruby could not restore either
    # setting, so the agent then leaves that signal alone.
    def attach(spool, may_trap:)
      return if @spool == spool
      raise "another heapscope is recording it, perhaps inside its container; use that one" if @session&.still_wanted?

      hook_in(may_trap: may_trap)
      read_config(spool)
      restart(:attach)
      Children.note_early_waits
    end

    # Begins a new session. `origin` is `:boot` or `:fork`. A forked child needs its own, because the agent's thread
    # does not survive the fork.
    def start(origin = :fork)
      return unless Core.main_ractor?

      Faults.contain_on_app_thread { restart(origin) }
      stop unless @session
    end

    # The directory that the agent was loaded from. The `attach.rb` of any release calls this, to see whether the loaded
    # agent is of its own build.
    def directory
      DIRECTORY
    end

    # Whether this is the first Ruby process under `record`, and not one that another Ruby process started.
    def outermost?
      @outermost_pid == Process.pid
    end

    # Runs the block, which ends the process without `at_exit`, as `exec` and `exit!` do. The recorder is told `how`
    # beforehand. If the block returns or raises, the process goes on, and the report is taken back.
    def ending(how)
      session = @session if Core.main_ractor?
      return yield unless session

      begin
        Faults.contain_on_app_thread { Profiling.finish }
        Faults.contain_on_app_thread { session.note_ending({ how: how }) }
        yield
      ensure
        Faults.contain_on_app_thread { session.note_ending(nil) }
      end
    end

    def before_ractor
      Faults.contain_on_app_thread do
        Profiling.finish("it started a Ractor, which profilers can crash")
        @session&.remark("allocation tracing was given up before the first Ractor, since Ruby would crash") if Tracing.stop
      end
    end

    private

    def read_config(spool)
      @config = Json.parse(File.binread("#{spool}/config"))
      @spool = spool
    end

    # Drops whatever was inherited from a parent process or an earlier attachment, and begins a session if the recorder
    # still runs.
    def restart(origin)
      previous = @session
      @session = nil
      Children.reset
      ChildSignal.unmute
      Work.reset
      Profiling.drop
      previous&.drop_watch
      return unless @spool && Mailbox.locked?("#{@spool}/lock")
      return File.binwrite("#{@spool}/other-namespace", "") if in_other_namespace?

      @session = Session.new(@spool, origin: origin, sampler: start_sampler) { stop }
      Profiling.start(@config[:profile], commanded: true) if @config[:profile]
    end

    def start_sampler
      interval = @config.fetch(:sample_bytes) or return
      Allocations.start(@spool, interval, @config.fetch(:filters))
    end

    # Whether this process is in another PID namespace than the recorder. Its id would then mean a different process to
    # the recorder, which would measure the wrong one.
    def in_other_namespace?
      recorders_namespace = @config.fetch(:pid_namespace)
      recorders_namespace && File.symlink?(PID_NAMESPACE) && File.readlink(PID_NAMESPACE) != recorders_namespace
    rescue Errno::EACCES
      # A process that has changed its user may not be allowed to look.
      false
    end

    # Installs the hooks, once. They are never removed; without a session, each only passes its call on.
    def hook_in(may_trap:)
      return true if @is_hooked

      LastAtExit.register { |is_last| @session&.finish($!, is_last_block: is_last) } # rubocop:disable Style/SpecialGlobalVars
      ChildSignal.install if may_trap
      Hooks.install
      @is_hooked = true
    end

    # Turns on what is of use only from the process's start, and so is left off after attaching.
    def trace_from_start
      Frameworks.follow_loading { |compiled| Code.remember_script(compiled) if @config.fetch(:watch) }
      Tracing.start if @config.fetch(:trace)
    end

    # Turns off everything that costs the application time, because no recorder is listening.
    def stop
      @spool = nil
      Allocations.stop
      Work.stop
      Tracing.stop
    end
  end
end
