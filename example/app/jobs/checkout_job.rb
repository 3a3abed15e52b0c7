# frozen_string_literal: true

# Runs for every order.
class CheckoutJob
  include Sidekiq::Worker

  def perform(id)
    order = Order.find(id)
    order.receipt.scan(/\w+|-{40}/).each(&:upcase)
    AuditLog.record(:paid, order)
  end
end
