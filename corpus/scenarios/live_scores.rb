# story: Each streaming connection starts a writer thread, and a client that drops without saying goodbye leaves its thread waiting on the outbox for ever.
# leaks: true
# single_dump: true
# holder: Thread, vm
require "web"

class Stream
  def initialize
    @outbox = Queue.new # <- site
    @writer = Thread.new { pump } # <- site and holder
  end

  def write(event)
    @outbox << event
    Thread.pass until @outbox.empty?
  end

  def close
    @outbox.close
    @writer.join
  end

  private

  def pump
    while (event = @outbox.pop) # <- site
      @last_sent = "event: score\ndata: #{event}\n\n" # <- site
    end
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  next unless i % 25 == 7

  stream = Stream.new # <- site
  2.times { |half| stream.write(JSON.generate(half: half, match: request.user_id)) }
  raise Errno::EPIPE if Web.rand(6).zero?

  stream.close
rescue Errno::EPIPE
  :client_went_away
end
