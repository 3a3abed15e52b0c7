# frozen_string_literal: true

# Remembers what happened to each order. Nothing ever takes an event out again.
module AuditLog
  Event = Struct.new(:name, :order)
  EVENTS = [] # rubocop:disable Style/MutableConstant

  def self.record(name, order)
    EVENTS << Event.new(name, order)
  end
end
