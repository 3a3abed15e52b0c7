# frozen_string_literal: true

module HeapscopeAgent
  # Describes how a process ends, for `Session` to report. The Hashes match `Ending` in `recording/description.rs`.
  module Ending
    STATUS = SystemExit.instance_method(:status)
    SIGNAL_NUMBER = SignalException.instance_method(:signo)

    # `error` is the exception that is ending the process, or nil.
    def self.by(error)
      # Spring's client loads no Rails itself. It has Spring's server run the command, so its own recording shows
      # nothing of that.
      return { how: "spring" } if defined?(::Spring::Client::Run) && !defined?(::Rails::Application)

      case error
      when nil then { how: "exit", detail: 0 }
      when SystemExit then { how: "exit", detail: STATUS.bind_call(error).to_i }
      when SignalException then { how: "signal", detail: Signal.signame(SIGNAL_NUMBER.bind_call(error).to_i).to_s }
      else { how: "exception", detail: Names.class_name(error) }
      end
    end
  end
end
