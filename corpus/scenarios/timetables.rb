# story: A worker rebuilds a large timetable a few rows per tick inside an enumerator while serving the old one, then swaps them, so at most two exist.
# leaks: false
# single_dump: false
require "web"

class Timetable
  Departure = Struct.new(:service, :stops)
  ROWS = 5_200

  def initialize
    @live = []
    @edition = 0
  end

  def step
    @import ||= Enumerator.new { |progress| import(progress) }
    @import.next
  rescue StopIteration
    @import = nil
  end

  def lookup(number)
    @live[number % ROWS]
  end

  private

  def import(progress)
    @edition += 1
    @live = Array.new(ROWS) do |row|
      progress << row if row.odd?
      Departure.new("service #{@edition}/#{row}", Array.new(2) { |stop| "stop #{(row + stop) % 400}" })
    end
  end
end

TIMETABLE = Timetable.new

Harness.serve(6_000) do |i|
  TIMETABLE.step
  TIMETABLE.lookup(Web.request(i).user_id)
end
