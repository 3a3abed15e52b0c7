# Writes a real ObjectSpace.dump_all of a large, application-shaped heap.
#
#   ruby big-dump.rb MILLIONS_OF_OBJECTS OUT.json
#   ruby big-dump.rb MILLIONS_OF_OBJECTS --snapshots HEAPSCOPE COUNT    # under `heapscope record`
#
# The standard size, 5, makes about 2 GB of dump, in two minutes and 1 GB of RAM.
# The heap has thousands of allocation sites under long gem paths, hundreds of
# classes and generations, shared and cyclic references, duplicate strings, one
# collection with a reference per record (a multi-megabyte line) and one long chain.
require "objspace"

target = (Float(ARGV.fetch(0)) * 1_000_000).to_i
out = ARGV.fetch(1)
rng = Random.new(18)
ObjectSpace.trace_object_allocations_start

GEMS = %w[activerecord-7.1.3 activesupport-7.1.3 actionview-7.1.3 i18n-1.14.4 sidekiq-7.2.2
          graphql-2.2.14 faraday-2.9.0 mail-2.8.1 rack-3.0.10 redis-client-0.21.1].freeze
WORDS = Array.new(5_000) { Array.new(rng.rand(3..12)) { rng.rand(97..122).chr }.join.freeze }.freeze
Link = Struct.new(:following, :payload)

MODELS = Array.new(400) do |i|
  gem = GEMS[i % GEMS.size]
  path = "/srv/app/vendor/bundle/ruby/3.3.0/gems/#{gem}/lib/#{gem[/\A[a-z0-9]+/]}/#{WORDS[i]}/model_#{i}.rb"
  eval(<<~RUBY, TOPLEVEL_BINDING, path, 1)
    class Model#{i}
      ROWS = []
      attr_accessor :peer

      def self.build(rng, id)
        new(rng, id)
      end

      def initialize(rng, id)
        @name = WORDS[rng.rand(WORDS.size)].dup
        @title = "\#{WORDS[rng.rand(WORDS.size)]} #\#{id}"
        @body = (%(<p class="\#{@name}">\\n) * rng.rand(1..20) if id % 5 == 0)
        @tags = Array.new(rng.rand(0..5)) { WORDS[rng.rand(50)] }
        @attributes = { "id" => id, "slug" => "\#{@name}-\#{id}", "owner" => self }
        @callback = (proc { @name } if id % 50 == 0)
      end
    end
    Model#{i}
  RUBY
end

module Registry
  INDEX = {}
  class << self; attr_accessor :chain; end
end

records = target / 7
per_generation = [records / 200, 1].max
recent = []
records.times do |id|
  model = MODELS[(rng.rand**2 * MODELS.size).to_i]
  record = model.build(rng, id)
  record.peer = recent[rng.rand(recent.size)] if (id % 3).zero? && !recent.empty?
  recent[id % 1_000] = record
  model::ROWS << record unless (id % 4).zero?
  Registry::INDEX[id] = record if id.even?
  Registry.chain = Link.new(Registry.chain, id) if (id % 10).zero?
  GC.start(full_mark: false, immediate_sweep: true) if (id % per_generation).zero?
end

GC.start
if out == "--snapshots"
  Integer(ARGV[3]).times do
    5_000.times { |id| MODELS[0]::ROWS << MODELS[0].build(rng, id) }
    system(ARGV[2], "snapshot", Process.pid.to_s, out: File::NULL, exception: true)
  end
else
  File.open(out, "w") { |io| ObjectSpace.dump_all(output: io) }
end
exit!(0)
