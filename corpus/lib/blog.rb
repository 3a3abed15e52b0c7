# A single-file Rails application in production mode, shared by the Rails
# scenarios. The database is in memory and requests go through Rack in process.
ENV["RAILS_ENV"] = "production"
ENV["DATABASE_URL"] = "sqlite3::memory:"
%w[logger fileutils rails active_record/railtie action_controller/railtie action_view/railtie].each { |name| require name }

module Blog
  ROOT = File.dirname(File.expand_path($PROGRAM_NAME))
  RANDOM = Random.new(7)

  class Application < Rails::Application
    config.load_defaults "#{Rails::VERSION::MAJOR}.#{Rails::VERSION::MINOR}"
    config.root = ROOT
    config.eager_load = false
    config.cache_classes = true
    config.cache_store = :null_store
    config.secret_key_base = "0" * 64
    config.logger = ActiveSupport::Logger.new(File.open(File::NULL, "w"))
    config.log_level = :info
    config.hosts.clear
  end

  class << self
    def rand(limit)
      RANDOM.rand(limit)
    end

    def write(path, text)
      FileUtils.mkdir_p(File.dirname(File.join(ROOT, path)))
      File.write(File.join(ROOT, path), text)
    end

    # Boots the application. The block adds routes.
    def boot(&routes)
      write_app
      Rails.application.initialize!
      Rails.application.routes.draw do
        resources :posts, only: %i[index show]
        instance_exec(&routes) if routes
      end
      seed
    end

    def get(path, headers = {})
      status, _, body = Rails.application.call(Rack::MockRequest.env_for(path, headers))
      body.each(&:bytesize)
      body.close if body.respond_to?(:close)
      raise "GET #{path} answered #{status}" unless status == 200
    end

    # One visit by an ordinary reader.
    def browse
      get(rand(4).zero? ? "/posts?page=#{rand(40)}" : "/posts/#{1 + rand(200)}")
    end

    private

    def write_app
      write "app/models/author.rb", "class Author < ActiveRecord::Base\n  has_many :posts\nend\n"
      write "app/models/post.rb", "class Post < ActiveRecord::Base\n  belongs_to :author\nend\n"
      write "app/controllers/posts_controller.rb", <<~RUBY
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
      RUBY
      write "app/views/layouts/site.html.erb", "<html><body><%= yield %></body></html>\n"
      write "app/views/posts/index.html.erb", "<% @posts.each do |post| %><%= link_to post.title, post %><% end %>\n"
      write "app/views/posts/show.html.erb", "<h1><%= @post.title %></h1><%= @post.author.name %><p><%= @post.body %></p>\n"
    end

    def seed
      db = ActiveRecord::Base.connection
      db.create_table(:authors) { |t| t.string :name, :email }
      db.create_table(:posts) do |t|
        t.references :author
        t.string :title
        t.text :body
      end
      Author.insert_all((1..50).map { |n| { name: "Author #{n}", email: "author#{n}@example.com" } })
      Post.insert_all((1..200).map { |n| { author_id: 1 + n % 50, title: "Post #{n}", body: "Paragraph #{n}. " * 30 } })
    end
  end
end
