# Runs scenarios and writes their truth.json. See ../README.md for the format.
%w[fileutils json open3 rbconfig tmpdir].each { |name| require name }

# The three dumps of one run, as N.json or, once compressed, N.json.zst.
class Dumps
  def initialize(dir)
    @paths = %w[1 2 3].map { |n| File.join(dir, "#{n}.json") }
  end

  def clear
    FileUtils.rm_f(@paths + @paths.map { |path| "#{path}.zst" })
  end

  def last_megabytes
    File.size(@paths.last) / 1_000_000
  end

  def compress
    raise "the zstd command is missing or failed" unless system("zstd", "-q", "--rm", *@paths)
  end

  # Sites whose objects weigh more in each dump than in the one before, most growth first.
  def growing_sites
    first, second, third = @paths.map do |path|
      File.foreach(path, encoding: "BINARY").each_with_object(Hash.new(0)) do |line, bytes|
        at = line.rindex('"file":"') or next
        site = line.match(/"file":"([^"]*)", "line":(\d+).*"memsize":(\d+)/, at) or next
        length = line[/"bytesize":(\d+)/, 1]
        bytes["#{site[1]}:#{site[2]}"] += length ? 40 + length.to_i : site[3].to_i
      end
    end
    third.keys.select { |s| second[s] - first[s] >= 400 && third[s] - second[s] >= 400 }.sort_by { |s| first[s] - third[s] }
  end
end

class Scenario
  MARKER = /\s+# <- (site and holder|site|holder)(?: (\d))?$/.freeze
  # A low malloc limit makes Ruby collect sooner, so that seconds span many generations.
  GC_TUNING = { "RUBY_GC_MALLOC_LIMIT" => "4000000", "RUBY_GC_MALLOC_LIMIT_MAX" => "4000000" }.freeze
  CONDITIONS = %w[default-gc late-tracing stopped-tracing untraced idle waves compaction].freeze
  CONDITION = ENV["CONDITION"]
  attr_reader :name

  def initialize(path)
    @name = File.basename(path, ".rb")
    @lines = File.readlines(path, chomp: true)
    @header = @lines.take_while { |line| line.start_with?("#") }.map { |line| line.match(/\A# (\w+)(?: (\d))?: (.*)/).captures }
  end

  def runnable?
    return true unless @lines.include?('require "blog"')

    %w[railties activerecord actionpack sqlite3].all? { |gem| Gem::Specification.find_all_by_name(gem).any? }
  end

  def dump(outdir)
    dir = File.expand_path(name, outdir)
    dumps = Dumps.new(dir).tap(&:clear)
    FileUtils.rm_f(File.join(dir, "truth.json"))
    output = execute(dir, "CORPUS_OUT" => dir, "CORPUS_TRACE" => traced? ? "on" : "off")
    booted, last = output.match(/^generations (\d+) (\d+)/).captures.map(&:to_i)
    answer = truth(dumps)
    report = format("%3d generations after boot, last dump %d MB", last - booted, dumps.last_megabytes)
    dumps.compress if ENV["CORPUS_COMPRESS"] == "1"
    File.write(File.join(dir, "truth.json"), "#{JSON.pretty_generate(answer)}\n")
    report
  end

  # The peak of the live heap must rise in both later laps of a leaking
  # scenario, and must have stopped rising by the last lap of a healthy one.
  def verify
    output = Dir.mktmpdir { |dir| execute(dir, "CORPUS_MEASURE" => "on", "CORPUS_TRACE" => "off") }
    laps = output.scan(/^live (\d+) (\d+)/).map { |pair| pair.map(&:to_i) }.each_slice(5).map { |lap| lap.transpose.map(&:max) }
    steps = laps.each_cons(2).map { |a, b| [b[0] - a[0], b[1] - a[1]] }
    rising = steps.map { |slots, bytes| slots >= 500 || bytes >= 250_000 }
    report = steps.map { |slots, bytes| format("%+7d slots %+7d kB", slots, bytes / 1000) }.join(", then ")
    raise "the measurement contradicts the header: #{report}" unless leaks? ? rising.all? : !rising.last

    "#{leaks? ? 'leaks  ' : 'healthy'} #{report}"
  end

  private

  def field(key)
    @header.assoc(key)&.last
  end

  def leaks?
    field("leaks") == "true"
  end

  def traced?
    field("tracing") != "off" && CONDITION != "untraced"
  end

  # Runs a copy with its comments blanked, so that a tool which shows source
  # lines cannot read the answer there. Line numbers do not move.
  def execute(dir, env)
    program = File.join(dir, "src", "#{name}.rb")
    FileUtils.mkdir_p(File.dirname(program))
    File.write(program, @lines.map { |line| line.match?(/\A\s*# /) ? "\n" : "#{line.sub(MARKER, '')}\n" }.join)
    env = GC_TUNING.merge(env) unless CONDITION == "default-gc"
    output, status = Open3.capture2e(env, RbConfig.ruby, "-W0", "-I", __dir__, "-r", "harness", program)
    raise "#{status}\n#{output[0, 2000]}" unless status.success?

    output
  end

  def truth(dumps)
    causes = read_causes
    sites = causes.flat_map { |cause| cause["sites"] }
    growing = leaks? && traced? && !CONDITION ? check_growth(causes, dumps.growing_sites) : []
    { "leaks" => leaks?, "sites" => sites, "holder" => causes.flat_map { |cause| cause["holder"] },
      "story" => field("story"), "single_dump" => field("single_dump") == "true",
      "traced" => traced?, "condition" => CONDITION, "ruby" => RUBY_VERSION, "causes" => causes,
      "passengers" => growing.reject { |site| site.end_with?(*sites) }.map { |site| site.split("/").last(2).join("/") }.uniq }
  end

  # Returns the growing sites, among which every cause must have one.
  def check_growth(causes, growing)
    flat = causes.find { |cause| growing.none? { |site| site.end_with?(*cause["sites"]) } }
    raise "none of #{flat['sites']} grows from dump to dump" if flat

    growing
  end

  def read_causes
    causes = Hash.new { |all, number| all[number] = { "sites" => [], "holder" => [] } }
    add = ->(kind, number, values) { causes[number || "1"][kind == "site" ? "sites" : "holder"].concat(values) }
    @lines.each.with_index(1) do |line, lineno|
      line.match(MARKER) { |m| m[1].split(" and ").each { |kind| add.call(kind, m[2], ["#{name}.rb:#{lineno}"]) } }
    end
    @header.each do |key, number, value|
      next unless %w[site holder].include?(key)

      add.call(key, number, value.include?(" ~ ") ? library_lines(*value.split(" ~ ", 2)) : value.split(", "))
    end
    causes.sort.map(&:last)
  end

  # "weakref.rb ~ text" stands for the lines of that library file holding the text.
  def library_lines(file, text)
    lines = File.readlines(Gem.find_files(file).first || raise("cannot find #{file}"), encoding: "BINARY")
    lines.each_index.select { |i| lines[i].include?(text) && !lines[i].match?(/\A\s*#/) }.map { |i| "#{file}:#{i + 1}" }
  end
end

folder, target, *names = ARGV
abort "usage: run OUTDIR [NAME...]\n       run --verify [NAME...]" if target.nil? || (target.start_with?("-") && target != "--verify")
abort "CONDITION must be one of: #{Scenario::CONDITIONS.join(', ')}" unless [nil, *Scenario::CONDITIONS].include?(Scenario::CONDITION)
scenarios = Dir[File.join(folder, "*.rb")].sort.map { |path| Scenario.new(path) }
unknown = names - scenarios.map(&:name)
abort "no such scenario: #{unknown.join(', ')}" if unknown.any?
scenarios.select! { |scenario| names.include?(scenario.name) } if names.any?

$stdout.sync = true
failed = scenarios.count do |scenario|
  print scenario.name.ljust(18)
  next puts("skipped: Rails is not installed for this Ruby") unless scenario.runnable?

  started = Process.times.to_a.sum
  result = target == "--verify" ? scenario.verify : scenario.dump(target)
  puts format("%s (%.1f s of CPU)", result, Process.times.to_a.sum - started)
rescue RuntimeError => e
  puts "FAILED: #{e.message}"
  true
end
exit failed.zero?
