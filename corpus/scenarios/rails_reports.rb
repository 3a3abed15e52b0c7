# story: A report builder makes thousands of different queries, and the connection's pool of prepared statements keeps only the latest 150.
# leaks: false
# single_dump: true
require "blog"

ENV["DATABASE_URL"] = "sqlite3::memory:?statement_limit=150"
COLUMNS = %i[id author_id title body].freeze
LAYOUTS = (2..4).flat_map { |width| COLUMNS.permutation(width).to_a }.freeze

Blog.boot { get "/reports" => "reports#show" }

class ReportsController < ActionController::Base
  def show
    columns, order = params.values_at(:columns, :order).map { |n| LAYOUTS.fetch(n.to_i) }
    render json: Post.where(author_id: params[:author]).order(*order).pluck(*columns)
  end
end

Harness.serve(600) do
  Blog.browse
  Blog.get("/reports?columns=#{Blog.rand(60)}&order=#{Blog.rand(60)}&author=#{1 + Blog.rand(50)}")
end
