# frozen_string_literal: true

module HeapscopeAgent
  # How a process ends, in the words of `Ending` in `recording/description.rs`.
  module Ending
    STATUS = SystemExit.instance_method(:status)
    SIGNAL_NUMBER = SignalException.instance_method(:signo)

    def self.by(error)
      # Spring's client has a server run the command, and loads no Rails itself.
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
