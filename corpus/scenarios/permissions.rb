# story: A full cache of permission checks evicts a random entry for each new one, so survivors thin out with age but a few are very old.
# leaks: false
# single_dump: true
require "web"

class Policy
  @@decisions = {}
  @@slots = Array.new(1_200)

  def self.decide(user_id, resource)
    key = "#{user_id}:#{resource}".freeze
    @@decisions.fetch(key) do
      slot = @@decisions.size < @@slots.size ? @@decisions.size : Web.rand(@@slots.size)
      @@decisions.delete(@@slots[slot])
      @@slots[slot] = key
      @@decisions[key] = { allowed: user_id.even?, reason: "role #{user_id % 12} on #{resource}" }
    end
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Policy.decide(request.user_id, "document-#{Web.rand(100_000)}")
end
