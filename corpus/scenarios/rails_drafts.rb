# story: Two at once: an action adds a validation to the model class on every call, and an error reporter keeps each exception with its backtrace.
# leaks: true
# single_dump: true
# site 1: active_model/validations/with.rb ~ klass.new(
# site 1: active_model/validator.rb ~ options.except(:class)
# site 1: active_support/callbacks.rb ~ new chain.name, filter
# holder 1: Post, #<Class:Post>, ActiveSupport::Callbacks::CallbackChain
# holder 1: active_support/callbacks.rb ~ other.chain.dup
# site 2: active_record/core.rb ~ raise(RecordNotFound
# holder 2: Incidents
require "blog"

module Incidents
  mattr_reader :captured, default: [] # <- holder 2

  def self.capture(error, path)
    captured << { error: error, path: path.dup, trace: error.backtrace } # <- site 2
  end
end

Blog.boot do
  get "/drafts/:id" => "drafts#show"
  get "/previews/:id" => "drafts#preview"
end

class DraftsController < ActionController::Base
  rescue_from ActiveRecord::RecordNotFound do |error|
    Incidents.capture(error, request.path) # <- site 2
    render plain: "gone"
  end

  def show
    Post.validates :title, length: { maximum: params[:limit].to_i } # <- site 1
    render plain: Post.find(params[:id]).title
  end

  def preview
    render plain: Post.find(params[:id]).body # <- site 2
  end
end

Harness.serve(600) do |i|
  Blog.browse
  Blog.get("/drafts/#{1 + Blog.rand(200)}?limit=#{80 + Blog.rand(40)}") if i.even?
  Blog.get("/previews/#{1 + Blog.rand(400)}") if i % 3 == 0
end
