# story: A redirect table is preloaded with 20,000 rules and also remembers misses, which begin only when a crawler arrives a quarter of the way in.
# leaks: true
# single_dump: true
# holder: Redirects
require "web"

class Redirects
  Rule = Struct.new(:target, :status)

  def initialize(size)
    @rules = {} # <- holder
    size.times { |n| @rules["/old/page-#{n}"] = Rule.new("/pages/#{n}", 301) }
  end

  def resolve(path)
    @rules[path] ||= Rule.new("/not-found?from=#{URI.encode_www_form_component(path)}", 302) # <- site
  end
end

REDIRECTS = Redirects.new(20_000) # <- holder

Harness.serve(6_000) do |i|
  Web.request(i)
  REDIRECTS.resolve("/old/page-#{Web.rand(20_000)}")
  REDIRECTS.resolve("/archive/#{Web.rand(1_000_000_000)}/index.php") if i > 1_500 && Web.rand(2).zero? # <- site
end
