# story: Fragments are cached under ever-changing keys in a memory store, which prunes itself whenever it reaches its size limit.
# leaks: false
# single_dump: true
require "blog"

Blog::Application.config.cache_store = :memory_store, { size: 400_000 }
Blog.boot { get "/cards/:id" => "cards#show" }

class CardsController < ActionController::Base
  def show
    post = Post.find(params[:id])
    card = Rails.cache.fetch(["card", post.id, params[:version]]) { "<article>#{post.body * 8}</article>" }
    render plain: card
  end
end

Harness.serve(600) do |i|
  Blog.browse
  Blog.get("/cards/#{1 + Blog.rand(200)}?version=#{i}")
end
