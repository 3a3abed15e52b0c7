class PostsController < ActionController::Base
  layout "site"
  ASSETS = ("<style>.row { margin: 0 }</style>" * 25_000).freeze
  after_action { response.headers["Page-Weight"] = (ASSETS + response.body).bytesize.to_s }

  def index
    @posts = Post.order(:id).offset(params[:page].to_i * 5).limit(5)
  end

  def show
    @post = Post.find(params[:id])
  end
end
