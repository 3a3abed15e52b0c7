# story: A job builds thousands of rows that live long enough to be promoted and then drops them; the dumps are taken without collecting first, so dead rows abound.
# leaks: false
# single_dump: true
require "web"

class StatementJob
  Row = Struct.new(:account, :memo, :amounts)

  def perform(id)
    rows = Array.new(200) do |n|
      request = Web.request(id)
      Array.new(20) { |k| Row.new("account #{request.user_id}", "line #{n}.#{k} of statement #{id}", [n, k]) }
    end
    rows.shift.sum { |row| row.memo.size } until rows.empty?
  end
end

Harness.serve(30, collect_before_dump: false) do |i|
  StatementJob.new.perform(i)
end
