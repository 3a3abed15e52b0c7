# story: The thread that ships analytics events died early and the unbounded Queue has filled ever since, in a process without allocation tracing.
# leaks: true
# single_dump: false
# tracing: off
# holder: Analytics, Analytics::Shipper, Thread::Queue, Queue
require "web"

module Analytics
  class Shipper
    def initialize
      @events = Queue.new # <- holder
      Thread.new { loop { JSON.generate(@events.pop) } }.report_on_exception = false
    end

    def track(event)
      @events << event
      Thread.pass
    end
  end

  SHIPPER = Shipper.new
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  share = i == 400 ? Float::NAN : Web.rand
  Analytics::SHIPPER.track({ name: "viewed #{request.path}", visitor: "visitor-#{request.user_id}", share: share }) # <- site
end
