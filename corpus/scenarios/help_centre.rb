# story: A shallow copy of the default options shares its list of filters, so each rendering appends to the defaults; meanwhile a much larger article cache stays within its limit.
# leaks: true
# single_dump: true
# holder: Markup
require "web"

module Markup
  Filter = Struct.new(:name, :argument)
  DEFAULTS = { width: 72, filters: [] }.freeze # <- holder

  def self.render(text, locale)
    options = DEFAULTS.dup
    options[:filters] << Filter.new(:link_prefix, "/#{locale}/help") # <- site
    prefix = options[:filters].last.argument
    "<a href='#{prefix}'>#{text[0, options[:width]]}</a>"
  end
end

class Articles
  def initialize(limit)
    @limit = limit
    @pages = {}
  end

  def fetch(number)
    page = @pages.delete(number) || Array.new(6) { |part| format("Article %05d, part %d. ", number, part) * 12 }
    @pages.shift if @pages.size >= @limit
    @pages[number] = page
  end
end

ARTICLES = Articles.new(1_200)

Harness.serve(6_000) do |i|
  request = Web.request(i)
  page = ARTICLES.fetch(Web.popular(100_000))
  Markup.render(page.first, %w[en de fr][request.user_id % 3]) if request.path == "/help"
end
