# story: Each pooled connection keeps up to 250 prepared statements and is replaced after 900 uses, so the statements build up and vanish one connection at a time.
# leaks: false
# single_dump: true
require "web"

class Connection
  Statement = Struct.new(:sql, :columns)
  attr_reader :uses

  def initialize
    @uses = 0
    @statements = {}
  end

  def execute(sql)
    @uses += 1
    @statements[sql] ||= Statement.new(sql, %w[id title shelf].map { |column| "books.#{column}" })
    @statements.shift if @statements.size > 250
  end
end

class Pool
  def initialize(size)
    @idle = Array.new(size) { Connection.new }
  end

  def with
    connection = @idle.delete_at(Web.popular(@idle.size + 1))
    yield connection
  ensure
    @idle.unshift(connection.uses >= 900 ? Connection.new : connection)
  end
end

POOL = Pool.new(4)

Harness.serve(6_000) do |i|
  request = Web.request(i)
  POOL.with { |db| db.execute("SELECT id, title, shelf FROM books WHERE reader_id = #{request.user_id}") }
end
