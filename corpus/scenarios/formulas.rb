# story: Each formula is compiled into a method with a new name on one module, and no method is ever removed.
# leaks: true
# single_dump: true
# holder: Formulas::Compiled
# site: formula:1
require "web"

module Formulas
  module Compiled; end
  RUNNER = Object.new.extend(Compiled)

  def self.run(request)
    name = "formula_#{request.id}"
    # rubocop:disable Style/EvalWithLocation
    Compiled.module_eval("def #{name}(x) [x * #{request.user_id}, 'label #{request.id}'] end", "formula", 1) # <- site
    # rubocop:enable Style/EvalWithLocation
    RUNNER.public_send(name, 2) # <- site
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  Formulas.run(request) if i % 3 == 0
end
