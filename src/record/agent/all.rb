# frozen_string_literal: true

# Loads all of the agent's files, and starts nothing. `boot/objspace.rb` and `attach.rb` call it, and README.md has a
# map of the files. No library but objspace is loaded, because a default gem could conflict with the version in the
# application's Gemfile.
#
# The sources come from the single file `parts`, which `record/agent.rs` writes. While another thread is busy, each
# system call costs a tenth of a second of waiting for the GVL, and `require` would make several for each file. Each
# source is compiled under its own path, so backtraces name the right file.
File.binread("#{__dir__}/parts").force_encoding("UTF-8").split("\0").each_slice(2) do |name, source|
  RubyVM::InstructionSequence.compile(source, "#{__dir__}/#{name}", "#{__dir__}/#{name}").eval
end
