# frozen_string_literal: true

# Enqueues twenty checkouts a second: traffic.rb SECONDS [SECOND:ORDERS ...]
# Each further argument adds an export of that many orders at that second.
require "sidekiq"

exports = ARGV.drop(1).to_h { |export| export.split(":").map(&:to_i) }
Integer(ARGV[0]).times do |second|
  Sidekiq::Client.push("class" => "ExportJob", "args" => [exports[second]], "retry" => false) if exports[second]
  20.times do |number|
    Sidekiq::Client.push("class" => "CheckoutJob", "args" => [(20 * second) + number])
    sleep 0.05
  end
end
