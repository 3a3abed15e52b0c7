# frozen_string_literal: true

# `packaging/build` puts the binary and the licences beside this, and sets the two variables.
Gem::Specification.new do |gem|
  gem.name = "heapscope-cli"
  gem.version = ENV.fetch("HEAPSCOPE_VERSION")
  gem.platform = ENV.fetch("HEAPSCOPE_PLATFORM")
  gem.summary = "Finds why a Ruby process is big or slow, and the line to edit"
  gem.authors = ["The heapscope contributors"]
  gem.license = "MIT"
  gem.required_ruby_version = ">= 2.7"
  gem.files = %w[exe/heapscope libexec/heapscope README.md LICENSE THIRD-PARTY-LICENCES]
  gem.bindir = "exe"
  gem.executables = ["heapscope"]
end
