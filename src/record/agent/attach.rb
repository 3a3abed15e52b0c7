# frozen_string_literal: true

# Starts the agent in a process that is already running. `record/attach/injection.rs` has a new thread load this file.
#
# The file lies in SPOOL/BUILD/gems/heapscope-VERSION/lib, where BUILD is a hash of the agent's files. Each attachment
# has its own copy, and may load it more than once. If the agent cannot start, the reason goes to the recorder as a JSON
# string in the file `refused-PID`.
build_of = ->(directory) { directory.split("/")[-4] }
spool = File.expand_path("../../../..", __dir__)
begin
  # Several threads may have been started to load this file. Only the first can make the directory.
  Dir.mkdir("#{spool}/loading-#{Process.pid}")
  require File.expand_path("all.rb", __dir__) unless defined?(HeapscopeAgent)
  is_same_build = HeapscopeAgent.respond_to?(:directory) && build_of.call(HeapscopeAgent.directory) == build_of.call(__dir__)
  raise "it still has the agent of another release of heapscope, or that for rbtrace; use that, or restart it" unless is_same_build

  HeapscopeAgent.attach(spool, may_trap: Thread.current[:may_trap])
rescue Errno::EEXIST
  nil
rescue StandardError, ScriptError => e
  File.binwrite("#{spool}/refusing-#{Process.pid}", e.message.b.tr("^ -~", "?")[0, 300].dump.gsub("\\#", "#"))
  File.rename("#{spool}/refusing-#{Process.pid}", "#{spool}/refused-#{Process.pid}")
end
