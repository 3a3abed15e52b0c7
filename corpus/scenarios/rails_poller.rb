# story: A polling worker turns the Active Record query cache on once and only reads, so the result of every distinct query stays on the connection.
# leaks: true
# single_dump: true
# site: active_record/connection_adapters/sqlite3/database_statements.rb ~ stmt.to_a
# site: active_model/type/string.rb ~ ::String.new(value)
# site: sqlite3/statement.rb ~ val = step
# site: active_record/connection_adapters/abstract/query_cache.rb ~ @query_cache[sql]
# site: active_record/connection_adapters/abstract/query_cache.rb ~ h[sql] = {}
# holder: ActiveRecord::ConnectionAdapters::SQLite3Adapter, ActiveRecord::ConnectionAdapters::ConnectionPool
# holder: active_record/connection_adapters/abstract/query_cache.rb ~ h[sql] = {}
require "blog"

class FeedPoller
  def poll(cursor)
    posts = Post.where("id > ? AND ? > 0", cursor % 190, cursor).limit(5).to_a # <- site
    (PostsController::ASSETS + posts.map(&:body).join).bytesize
  end
end

Blog.boot
20.times { Blog.browse }
ActiveRecord::Base.connection.enable_query_cache!
POLLER = FeedPoller.new

Harness.serve(600) { |i| POLLER.poll(i) }
