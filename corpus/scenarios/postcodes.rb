# story: A directory of forty regions loads each region the first time it is asked for; the rare ones arrive late in the run, and then nothing is left to load.
# leaks: false
# single_dump: false
require "web"

module Directory
  District = Struct.new(:code, :town, :position)
  REGIONS = 40
  @regions = {}

  def self.find(region, number)
    (@regions[region] ||= read(region))[number]
  end

  def self.read(region)
    Array.new(300) { |n| District.new(format("R%02d-%03d", region, n), "Town #{n} in region #{region}", [region * 0.5, n * 0.25]) }
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  region = i % 10 == 0 ? Web.popular(Directory::REGIONS + 1) : Web.rand(3)
  Directory.find(region, request.user_id % 300)
end
