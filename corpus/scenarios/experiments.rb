# story: A settings object defines a method for each name it is asked for, and one caller puts a campaign id in the name.
# leaks: true
# single_dump: true
# holder: Toggles
require "web"

class Toggles # <- holder
  DEFAULTS = { "new_cart" => true, "dark_mode" => false }.freeze

  def method_missing(name, *)
    return super unless name.end_with?("?")

    key = name.to_s.chomp("?") # <- site
    self.class.define_method(name) { DEFAULTS.fetch(key, false) } # <- site
    public_send(name)
  end

  def respond_to_missing?(name, include_private = false)
    name.end_with?("?") || super
  end
end

TOGGLES = Toggles.new

Harness.serve(6_000) do |i|
  request = Web.request(i)
  TOGGLES.new_cart?
  TOGGLES.public_send("campaign_#{Web.rand(1_000_000_000)}?") if request.path == "/search" # <- site
end
