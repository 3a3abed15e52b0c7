# story: Each of 25 tenants gets a model subclass on its first visit, and every request subscribes to a notification and unsubscribes when it ends.
# leaks: false
# single_dump: true
require "blog"

module Tenants
  def self.model(name)
    constant = "#{name.camelize}Post"
    return const_get(constant) if const_defined?(constant, false)

    const_set(constant, Class.new(Post) { define_method(:headline) { "#{name}: #{title}" } })
  end
end

Blog.boot { get "/sites/:tenant/posts/:id" => "sites#show" }

class SitesController < ActionController::Base
  around_action do |_, action|
    queries = []
    ActiveSupport::Notifications.subscribed(->(*, payload) { queries << payload[:sql] }, "sql.active_record") { action.call }
    response.headers["Query-Count"] = queries.size.to_s
  end

  def show
    render plain: Tenants.model(params[:tenant]).find(params[:id]).headline
  end
end

Harness.serve(600) do |i|
  Blog.browse
  Blog.get("/sites/tenant#{Blog.rand(25)}/posts/#{1 + Blog.rand(200)}") if i.even?
end
