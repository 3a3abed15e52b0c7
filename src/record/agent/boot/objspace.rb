# frozen_string_literal: true

# Starts the agent in every Ruby process under `heapscope record`. Any version of Ruby must be able to parse this file,
# since RUBYOPT also reaches those that are too old for the agent.
#
# RUBYOPT says `-I THIS_DIRECTORY -robjspace`. The file has the name of a standard library so that Ruby still starts if
# someone deletes the directory: it then finds the real objspace, and runs without the agent.
directory = File.dirname(__FILE__)
$LOAD_PATH.delete(directory)
is_supported = RUBY_ENGINE == "ruby" && (RUBY_VERSION.split(".").map(&:to_i) <=> [2, 7]) >= 0
begin
  require "objspace"
  if is_supported && ENV["HEAPSCOPE_SPOOL"] && !defined?(HeapscopeAgent)
    require File.expand_path("../all.rb", directory)
    HeapscopeAgent.boot(ENV["HEAPSCOPE_SPOOL"])
  end
rescue LoadError, SystemCallError
  # Some of the agent's files have been deleted. The program can run without it, since nothing is hooked until all are
  # loaded.
  nil
end
