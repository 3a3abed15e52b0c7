# frozen_string_literal: true

# Spends most of its time in a library, which one line calls. With `serve`, it goes on until its input ends.
require "active_job" if ARGV.include?("jobs")
require "digest"
require "set"

module Shop
  def self.checkout
    Digest::SHA256.hexdigest("a" * 20_000)
    Set.new(1..20_000).size # slow
  end

  def self.browse
    Array.new(20_000, &:to_s)
  end
end

if ARGV.include?("jobs")
  ActiveJob::Base.logger = nil
  CheckoutJob = Class.new(ActiveJob::Base) { define_method(:perform) { Shop.checkout } }
  BrowseJob = Class.new(ActiveJob::Base) { define_method(:perform) { Shop.browse } }
end
work = ARGV.include?("jobs") ? -> { [CheckoutJob, BrowseJob].each(&:perform_now) } : -> { Shop.checkout }
work = work.then { |plain| -> { Thread.new { plain.call }.join } } if ARGV.include?("threads")

if ARGV.include?("serve")
  $stdout.puts Process.pid
  $stdout.flush
  input = Thread.new { $stdin.read }
  work.call while input.alive?
  exit Signal.trap("ALRM", "DEFAULT") == "DEFAULT"
end
200.times { work.call }
