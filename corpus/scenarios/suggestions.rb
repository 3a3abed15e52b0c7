# story: A search index is built on first use, late in the life of the process and over several generations, and is only read afterwards.
# leaks: false
# single_dump: true
require "web"

module Suggestions
  def self.for(prefix)
    index.fetch(prefix, []).first(5)
  end

  def self.index
    @index ||= (0...40).each_with_object({}) do |page, index|
      response = JSON.generate(Array.new(400) { |n| { title: "Product #{(page * 400) + n}", blurb: "words " * 100 } })
      JSON.parse(response).each { |row| (index[row["title"][0, 11]] ||= []) << row["title"] }
    end
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Suggestions.for("Product #{Web.rand(999)}") if i > 3_300 && request.path == "/search"
end
