# story: A page looks up translations under keys that hold a visitor's tag, and the I18n library remembers the parsed form of every key.
# leaks: true
# single_dump: true
# site: i18n.rb ~ @@normalized_key_cache[separator][key]
# site: i18n.rb ~ key.to_s.split(separator)
# site: i18n.rb ~ k.to_sym
# site: concurrent/collection/map/non_concurrent_map_backend.rb ~ @backend[key] = value
# holder: I18n, I18n::Base, Concurrent::Map
# holder: concurrent/collection/map/non_concurrent_map_backend.rb ~ @backend = {}
require "blog"

Blog.boot { get "/tags" => "tags#index" }

class TagsController < ActionController::Base
  def index
    labels = params[:names].split(",").map { |tag| I18n.t("tags.#{tag}.label", default: tag) } # <- site
    render plain: labels.to_sentence
  end
end

Harness.serve(600) do |i|
  Blog.browse
  Blog.get("/tags?names=#{Array.new(5) { "topic_#{Blog.rand(1_000_000_000)}" }.join(',')}") if i.even?
end
