# story: A tracer appends spans to a global buffer and empties it every 1,500 requests, so a dump finds it part full and growing.
# leaks: false
# single_dump: false
require "web"

Span = Struct.new(:name, :tags)
$spans = []

module Tracer
  def self.record(request)
    $spans << Span.new("GET #{request.path}", { "user" => request.user_id.to_s, "query" => request.params["q"] })
  end

  def self.flush
    Digest::MD5.hexdigest(JSON.generate($spans.map(&:to_a)))
    $spans.clear
  end
end

Harness.serve(6_000) do |i|
  Tracer.record(Web.request(i))
  Tracer.flush if i % 1_500 == 800
end
