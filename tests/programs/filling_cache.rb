# A cache that is full after a quarter of the requests.
CACHE = {}
400.times do |batch|
  100.times do |number|
    CACHE["key #{batch} #{number}"] = "value #{number}"
    CACHE.shift if CACHE.size > 10_000
  end
  Array.new(1_000) { |number| "garbage #{number}" }
  sleep 0.01
end
