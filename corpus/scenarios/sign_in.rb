# story: One-time codes expire only when they are read again, so the two in three that nobody comes back for outlive their expiry for ever.
# leaks: true
# single_dump: true
# holder: ExpiringStore, SignIn
require "web"

class ExpiringStore
  Entry = Struct.new(:value, :expires_at)

  def initialize(lifetime)
    @lifetime = lifetime
    @entries = {} # <- holder
  end

  def write(key, value, now)
    @entries[key] = Entry.new(value, now + @lifetime) # <- site
  end

  def read(key, now)
    entry = @entries[key]
    @entries.delete(key) if entry && entry.expires_at <= now
    @entries[key]&.value
  end
end

module SignIn
  CODES = ExpiringStore.new(300) # <- holder
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  SignIn::CODES.write("code:#{i}", { email: "user#{request.user_id}@example.com", back_to: request.path }, i) # <- site
  SignIn::CODES.read("code:#{i - 400}", i) if Web.rand(3).zero?
end
