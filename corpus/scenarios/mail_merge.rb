# story: Each customer template is compiled into a module under a fresh constant that is never removed, in a process without allocation tracing.
# leaks: true
# single_dump: false
# tracing: off
# holder: Templates, Templates::Compiled
require "web"

module Templates
  module Compiled; end # <- holder

  def self.compile(id, source)
    template = ERB.new(source).def_module("render(name)") # <- site
    Compiled.const_set("Template#{id}", template) # <- site
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  next unless Web.rand(8).zero?

  template = Templates.compile(i, "Dear <%= name %>,\n#{request.body}\nYours, shop <%= #{request.user_id} %>")
  Object.new.extend(template).render("customer #{request.user_id}")
end
