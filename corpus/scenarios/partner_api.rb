# story: Two at once: a global Set collects a symbol for each unknown field name, and a retry wrapper's closure keeps a note of every slow call.
# leaks: true
# single_dump: true
# holder 1: $warned_fields, global_tbl, Set
# holder 2: Partner, Proc
require "web"

$warned_fields = Set.new # <- holder 1

module Partner
  def self.with_retries
    slow_calls = [] # <- holder 2
    lambda do |request|
      slow_calls << ["#{request.path} for user #{request.user_id}", request.body.lines.last(3)] if Web.rand(10).zero? # <- site 2
      slow_calls.size
    end
  end

  FETCH = with_retries

  def self.read(request)
    FETCH.call(request)
    $warned_fields << :"custom_field_#{request.id}_#{request.user_id}" if Web.rand(3).zero? # <- site 1
  end
end

Harness.serve(6_000) do |i|
  Partner.read(Web.request(i))
end
