# story: Each of 150 teams keeps its last eight notices in a nested hash; busy teams turn theirs over quickly and quiet ones keep old notices for long.
# leaks: false
# single_dump: true
require "web"

module Inboxes
  Notice = Struct.new(:text, :link)
  @teams = Hash.new { |regions, region| regions[region] = Hash.new { |teams, id| teams[id] = [] } }

  def self.notify(team, request)
    notices = @teams[team % 5][team]
    notices.unshift(Notice.new("User #{request.user_id} mentioned you", "#{request.path}#comment-#{request.id}"))
    notices.pop if notices.size > 8
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Inboxes.notify(Web.popular(150), request)
  Inboxes.notify(Web.rand(150), request) if i.even?
end
