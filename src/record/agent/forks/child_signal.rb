# frozen_string_literal: true

module HeapscopeAgent
  # Keeps the application from getting SIGCHLD when a fork of the agent's ends. `HiddenFork` uses it around each fork,
  # and `Hooks::Trap` tells it of the application's handlers.
  #
  # Ruby interrupts the main thread for that signal, from 3.3 on even if the application has no handler. Some C code
  # fails when it is interrupted: `Zlib::GzipWriter#write` raises `Zlib::BufError`. So the agent replaces Ruby's default
  # action with the system's, which drops the signal. While the agent has a child, it replaces the application's own
  # handler too.
  module ChildSignal
    NAMES = ["CHLD", "CLD", Signal.list["CHLD"].to_s.freeze].freeze
    RUBYS_DEFAULT = %w[DEFAULT SIG_DFL].freeze
    # The command for `trap` that makes the system drop the signal.
    QUIET = "SYSTEM_DEFAULT"
    # The signal's bit in the masks of /proc/self/status.
    BIT = Signal.list["CHLD"] - 1
    PENDING_POLL_SECONDS = 0.002
    PENDING_POLLS = 500

    # `@handler` is the application's handler, if it has set one that can be called. `@hidden` is what the application
    # believes to be installed while `QUIET` really is, and otherwise nil.
    @handler = @hidden = nil

    class << self
      # Replaces Ruby's default action with `QUIET`.
      #
      # A process that was already running may have a handler, which Ruby reveals only by replacing it. That handler is
      # put back at once, and is signalled if a child changed state in between.
      def install
        children = own_children
        previous = TRAP.call("CHLD", QUIET)
        return @hidden = previous if previous == "DEFAULT"

        TRAP.call("CHLD", previous)
        @handler = previous if previous.respond_to?(:call)
        Process.kill(:CHLD, Process.pid) if @handler && own_children != children
      end

      # Carries out the application's `trap("CHLD", command)`. The block installs the command that it is given, and
      # returns the previous one. The result is what the application expects the previous one to be.
      def replace(command)
        is_default = (String === command || Symbol === command) && RUBYS_DEFAULT.include?(command.to_s) # rubocop:disable Style/CaseEquality
        previous = yield(is_default ? QUIET : command)
        hidden = @hidden
        @hidden = ("DEFAULT" if is_default)
        @handler = (command if command.respond_to?(:call))
        # Before Ruby 3.3, `QUIET` is only another name for Ruby's default, so `trap` may report either.
        hidden && [QUIET, "DEFAULT"].include?(previous) ? hidden : previous
      end

      # Runs the block, which makes a child and waits for it, without the application's handler. If one of the
      # application's own children changes state meanwhile, the signal is sent again afterwards, so the handler misses
      # nothing.
      def muted
        return yield unless @handler

        children = own_children
        begin
          @hidden = @handler
          TRAP.call("CHLD", QUIET)
          yield
        ensure
          await_delivery
          Process.kill(:CHLD, Process.pid) if unmute && (children.nil? || own_children != children)
        end
      end

      # Puts the application's handler back, and says whether it was still muted. A fork that was made during `muted`
      # calls this too, since it inherits the muted state.
      def unmute
        return false unless @handler && Core.same?(@hidden, @handler)

        TRAP.call("CHLD", @handler)
        @hidden = nil
        true
      end

      private

      # Waits until no SIGCHLD is pending. Before Ruby 3.3 the signal still arrives while it is muted, and Ruby looks
      # for a handler only once a thread has received it. Unmuting sooner would run the handler for the agent's child.
      def await_delivery
        PENDING_POLLS.times do
          is_pending = Rss::IS_KNOWN && File.binread(Rss::STATUS)[/^ShdPnd:\s*(\h+)/, 1].to_s.hex[BIT] == 1
          Kernel.sleep(PENDING_POLL_SECONDS)
          break unless is_pending
        end
      end

      # A pair for each child of this process: its id, and "Z" if it has ended, "T" if it is stopped, or else nil.
      # Returns nil without Linux's /proc.
      def own_children
        return unless Rss::IS_KNOWN

        pattern = /\A(?:([ZT])|\w) #{Process.pid} /
        Dir.glob("/proc/[0-9]*/stat").filter_map do |path|
          stat = File.binread(path)
          pattern.match(stat.rpartition(") ").last)&.then { |found| [stat.to_i, found[1]] }
        rescue SystemCallError
          nil
        end.sort_by(&:first)
      end
    end
  end
end
