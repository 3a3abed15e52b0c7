# Takes memory from malloc for every request, and never gives it back.
require "fiddle"

BLOCK = ("x" * 200_000).freeze
400.times do
  Fiddle::Pointer.new(Fiddle.malloc(BLOCK.size))[0, BLOCK.size] = BLOCK
  Array.new(1_000) { |number| "garbage #{number}" }
  sleep 0.01
end
