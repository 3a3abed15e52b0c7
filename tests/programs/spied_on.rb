# Puts a spy in the place of every method that a test suite may mock, and of every method of its own objects. Then it leaks
# into those objects until a watch has seen that and two more dumps are stored, and prints what the agent has called.
require "stringio"

CALLS = Hash.new(0)
CURRENT = Thread.method(:current)
SAME = BasicObject.instance_method(:equal?)
MAIN = Thread.current
# Ruby itself calls these: most for every object, and `of` when a TracePoint gets its target.
UNMOCKABLE = %i[__send__ __id__ object_id equal? class is_a? respond_to? instance_eval instance_exec singleton_class == === != ! hash
                eql? tap then send raise block_given? proc lambda nil? freeze frozen? dup method_missing of].freeze

def spy_on(owner, names, label)
  names.each do |name|
    original = owner.instance_method(name)
    call = "#{label} #{name}"
    owner.define_method(name) do |*arguments, **options, &block|
      CALLS[call] += 1 unless SAME.bind_call(CURRENT.call, MAIN)
      original.bind_call(self, *arguments, **options, &block)
    end
  end
end

# Like a lazy association, which must not be loaded.
class Relation
  include Enumerable
  def each; end
end

Team = Struct.new(:log, :members) # rubocop:disable Lint/StructNewOverride
Log = Class.new(Array)
Settings = Class.new(Hash)
Worker = Class.new(Thread)
Text = Class.new(String)
module Shop
  SETTINGS = Settings.new
  SETTINGS[:team] = Team.new(Log.new, Relation.new)
  PATH = Text.new("/shop/app.rb").freeze
end
worker = Worker.new { sleep }
Thread.pass until worker.stop?
$stdout = StringIO.new

[Team, Log, Settings, Worker, Text, Relation].each { |type| spy_on(type, type.instance_methods - %i[__send__ __id__ object_id], type) }
[IO, File, Dir, Thread, Mutex, StringIO].each { |type| spy_on(type, type.instance_methods(false), type) }
spy_on(Kernel, %i[sleep loop rand format sprintf require system exit open puts warn eval global_variables caller_locations], Kernel)
[Shop, IO, File, Dir, Process, Time, Thread, Mutex, GC, ObjectSpace, Signal, Kernel, ENV, Marshal, Warning,
 RubyVM::InstructionSequence, TracePoint].each do |owner|
  spy_on(owner.singleton_class, owner.singleton_methods - UNMOCKABLE, "#{owner}.")
end

def work
  Shop::SETTINGS[:team].log << ("event " * 50)
  Array.new(300) { "garbage" * 3 }
  sleep 0.005
end

def dumps
  Dir["out/*/*.zst"].max
end

work until Dir["out/*/watches.json"].any? { |path| File.read(path).include?("backtrace") }
2.times { dumps.then { |last| work while dumps == last } }
STDOUT.puts CALLS.keys.inspect # rubocop:disable Style/GlobalStdStream
