# Keeps a message for every request, under three kinds of name.
module Mailer
  SENT = []
  @by_id = {}

  def self.deliver(id)
    SENT << "message #{id}"
    @by_id[id] = "receipt #{id}"
    (Thread.current[:trail] ||= []) << "step #{id}"
  end
end

400.times do |batch|
  20.times { |number| Mailer.deliver((20 * batch) + number) }
  Array.new(1_000) { |number| "garbage #{number}" }
  sleep 0.01
end
