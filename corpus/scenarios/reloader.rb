# story: A model class is defined anew on each reload, and a registry keeps every old version. Tracing is off.
# leaks: true
# single_dump: false
# tracing: off
# holder: Registry
require "web"

module Registry
  MODELS = {} # <- holder
end

SOURCE = "class Product\n#{(1..30).map { |n| "  def field_#{n}\n    'value #{n}'\n  end\n" }.join}  Registry::MODELS[self] = name\nend\n"

Harness.serve(6_000) do |i|
  Web.request(i)
  next unless i % 100 == 0

  Object.send(:remove_const, :Product) if defined?(Product)
  # rubocop:disable Security/Eval
  eval(SOURCE, TOPLEVEL_BINDING, "product.rb") # <- site
  # rubocop:enable Security/Eval
  Product.new.field_1
end
