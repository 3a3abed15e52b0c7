# frozen_string_literal: true

# Stands in for a table of the database: each order is made up when it is asked for.
class Order
  attr_reader :id, :customer, :receipt

  def self.find(id)
    new(id)
  end

  def self.all(count)
    (1..count).map { |id| new(id) }
  end

  def initialize(id)
    @id = id
    @customer = "customer#{id}@example.org"
    @receipt = "Order #{id}\n".ljust(12_000, "-")
  end

  def to_csv
    "#{id},#{customer},#{receipt.size}\n"
  end
end
