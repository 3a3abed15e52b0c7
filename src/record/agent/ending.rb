# frozen_string_literal: true

module HeapscopeAgent
  # How a process ends, in the words of `Ending` in `recording/description.rs`.
  module Ending
    def self.by(error)
      # Spring's client has a server run the command, and loads no Rails itself.
      return ["spring"] if defined?(::Spring::Client::Run) && !defined?(::Rails::Application)

      case error
      when nil then ["exit", 0]
      when SystemExit then ["exit", error.status]
      when SignalException then ["signal", Signal.signame(error.signo)]
      else ["exception", error.class.to_s]
      end
    end
  end
end
