# Leaks in the way that ARGV names, until its input ends. Beside each line that stores are lines that only look as if they did.
require "io/wait"

module Support
  def self.data
    Thread.current[:support] ||= {}
  end

  def self.quietly
    data[:quiet] = true
    yield
  ensure
    data.delete(:quiet)
  end

  def self.busy(number)
    marks = data
    marks[number] = true
    marks.delete(number)
  end
end

module Guard
  HELP = <<~TEXT.freeze
    Guard.flags[key] = value
  TEXT

  def self.flags
    Support.data
  end
end

module Attrs; end

class Record
  def remember(name)
    instance_variable_set("@#{name}", 1)
  end

  def self.reader(name)
    Record.define_method(name) { 1 } unless method_defined?(name)
  end
end

def flags(number)
  3.times { Support.quietly { Support.busy(number) } }
  Guard.flags["guard #{number}"] = "x" * 2_000 # stores flags
end

def definitions(number)
  Record.new.remember("issue")
  Record.reader("issue")
  text = "x" * 2_000
  Attrs.define_method("attr_#{number}") { text } # stores definitions
end

$stdout.sync = true
puts Process.pid
(1..).each do |number|
  break if $stdin.wait_readable(0.004)

  send(ARGV.first, number)
  Array.new(300) { "garbage" * 3 }
end
