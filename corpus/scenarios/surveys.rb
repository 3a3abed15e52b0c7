# story: An answer sheet defines a reader on its class for each unknown field, and field names contain the ever-new survey number, so methods and symbols pile up.
# leaks: true
# single_dump: true
# holder: AnswerSheet
require "web"

class AnswerSheet # <- holder
  def initialize(values)
    @values = values
  end

  def self.add_reader(name)
    key = name.to_s # <- site
    define_method(name) { @values[key] } # <- site
  end

  def method_missing(name, *)
    return super unless @values.key?(name.to_s)

    self.class.add_reader(name)
    public_send(name)
  end

  def respond_to_missing?(name, include_private = false)
    @values.key?(name.to_s) || super
  end
end

Harness.serve(6_000) do |i|
  request = Web.request(i)
  fields = %w[rating comment contact].map { |question| "survey_#{i / 30}_#{question}" }
  sheet = AnswerSheet.new(fields.to_h { |field| [field, request.params["q"]] })
  fields.each { |field| sheet.public_send(field.to_sym) } # <- site
end
