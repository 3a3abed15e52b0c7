# frozen_string_literal: true

module HeapscopeAgent
  # One process's directory in the spool; `record/spool.rs` describes the files. No descriptor stays
  # open between calls, so forks and daemons that close theirs are unaffected.
  class Mailbox
    def initialize(spool)
      @spool = spool
      @directory = File.join(spool, "#{Process.pid}-#{Process.clock_gettime(Process::CLOCK_REALTIME, :microsecond)}")
      @request = path("request")
      @posted = 0
      Dir.mkdir(@directory, 0o700)
    end

    def path(name)
      File.join(@directory, name)
    end

    def post(fields)
      put("#{@posted + 1}.message", fields)
      @posted += 1
    end

    # Writes JSON that appears whole. Values are integers, true, false, nil, text, or Arrays and Hashes of those.
    def put(name, fields)
      json = to_json_value(fields)
      File.open(path("#{name}.draft"), "wb", 0o600) { |file| file.write(json) }
      File.rename(path("#{name}.draft"), path(name))
    end

    def take_request
      File.exist?(@request) && File.unlink(@request)
    end

    def order?(name)
      File.exist?(path(name))
    end

    # Its lines, cut at tabs.
    def take_order(name)
      File.binread(path(name)).force_encoding("UTF-8").scrub.lines(chomp: true).map { |line| line.split("\t", -1) }
    ensure
      discard(name)
    end

    def wanted?
      File.exist?(path("wanted"))
    end

    def abandoned?
      File.open(File.join(@spool, "lock")) { |lock| lock.flock(File::LOCK_SH | File::LOCK_NB) } || !File.directory?(@directory)
    rescue Errno::ENOENT, Errno::EACCES
      true
    end

    def discard(*names)
      names.each do |name|
        File.unlink(path(name))
      rescue SystemCallError
        next
      end
    end

    def remove
      discard(*Dir.children(@directory))
      Dir.rmdir(@directory)
    end

    private

    def to_json_value(value)
      case value
      when nil then "null"
      when Integer, true, false then value.to_s
      when Array then "[#{value.map { |it| to_json_value(it) }.join(',')}]"
      when Hash then "{#{value.map { |key, it| "\"#{key}\":#{to_json_value(it)}" }.join(',')}}"
      else "\"#{escaped(value.to_s)}\""
      end
    end

    def escaped(text)
      text.dup.force_encoding("UTF-8").scrub.gsub(/["\\\x00-\x1f]/) { |special| format("\\u%04x", special.ord) }
    end
  end
end
