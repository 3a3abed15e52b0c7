# frozen_string_literal: true

# Writes a customer's orders to a file. It loads them all at once, however many there are.
class ExportJob
  include Sidekiq::Worker
  sidekiq_options retry: false

  def perform(count)
    orders = Order.all(count)
    File.open(File::NULL, "w") { |file| orders.each { |order| file << order.to_csv } }
  end
end
