# story: An identity map holds every loaded record weakly, and records form cycles with their addresses; the dumps are taken without collecting first, so they also hold garbage.
# leaks: false
# single_dump: true
require "web"

class Member
  Address = Struct.new(:member, :street)
  LOADED = ObjectSpace::WeakMap.new

  def self.find(id)
    LOADED[id] ||= new(id)
  end

  def initialize(id)
    @name = "Member #{id}"
    @addresses = Array.new(3) { |n| Address.new(self, "#{id + n} Station Road") }
    @on_change = -> { @addresses.each { |address| address.street.strip! } }
  end

  def label
    @on_change.call
    "#{@name}, #{@addresses.first.street}"
  end
end

Harness.serve(6_000, collect_before_dump: false) do |i|
  request = Web.request(i)
  Thread.current[:current_members] = Array.new(4) { |n| Member.find(request.id * 4 + n) }
  Thread.current[:current_members].each(&:label)
end
