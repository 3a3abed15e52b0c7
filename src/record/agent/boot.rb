# frozen_string_literal: true

# Loaded through RUBYOPT into every Ruby process under `heapscope record`. Any Ruby must be able to parse this file.
if ENV["HEAPSCOPE_SPOOL"] && RUBY_ENGINE == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [2, 7]) >= 0 && !defined?(HeapscopeAgent)
  # Only objspace: a default gem loaded this early could conflict with the version in the application's Gemfile.
  %w[core original names stacks memory account dump children thread_lines detached forked_dump dumper deadlock ending mailbox sampler
     work routes frameworks edges gauge trail code survey tracker watch watcher surges profilers borrowed_signal
     profile_order capture profiling recorder hooks lifecycle].each do |file|
    require File.expand_path("../#{file}", __FILE__)
  end
  HeapscopeAgent.boot(ENV["HEAPSCOPE_SPOOL"],
                      trace: ENV["HEAPSCOPE_TRACE"] == "1", may_fork: ENV["HEAPSCOPE_FORK"] != "0", watch: ENV["HEAPSCOPE_WATCH"] == "1")
end
