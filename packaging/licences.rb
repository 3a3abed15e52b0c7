# frozen_string_literal: true

# Prints the licences of all that is linked into the binary for one target.
#
#   ruby packaging/licences.rb TARGET [CARGO'S FEATURE FLAGS]
require "json"

# Also those of C code that a crate carries, such as zstd.
LICENCE_FILES = "{.,*,*/*,*/*/*}/{LICEN[CS]E,COPYING,COPYRIGHT,NOTICE,UNLICENSE}*"
GLIBC_LICENCES = %w[/usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1].freeze

def output_of(*command)
  text = IO.popen(command, encoding: "UTF-8", &:read)
  Process.last_status.success? ? text : abort("#{command.join(' ')} failed")
end

def linked_crates(target, flags)
  tree = output_of("cargo", "tree", "--locked", "--target", target, "--edges", "normal,no-proc-macro", "--prefix", "none", *flags)
  linked = tree.lines.drop(1).map { |line| line.split.first(2) }
  metadata = JSON.parse(output_of("cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", target, *flags))
  metadata["packages"].select { |crate| linked.include?([crate["name"], "v#{crate['version']}"]) }
end

def licence_files(crate)
  directory = File.dirname(crate["manifest_path"])
  Dir.glob(LICENCE_FILES, File::FNM_CASEFOLD, base: directory).sort.map { |name| File.join(directory, name) }.select { |it| File.file?(it) }
end

target, *flags = ARGV
crates = linked_crates(target, flags)
files = crates.to_h { |crate| [crate["name"], licence_files(crate)] }
files["Rust's standard library"] = ["#{output_of('rustc', '--print', 'sysroot').chomp}/share/doc/rust/licenses/MIT.txt"]
files["glibc"] = GLIBC_LICENCES if target.include?("linux")

puts "heapscope contains these crates, unchanged. The source of each is at https://crates.io/crates/NAME/VERSION."
puts "On Linux it also contains glibc. To link it with another, run packaging/build in heapscope's source.", ""
crates.each { |crate| puts [crate["name"], crate["version"], crate["license"], crate["authors"].join(", ")].join("  ").rstrip }
texts = files.flat_map { |name, paths| paths.map { |path| [File.read(path, encoding: "UTF-8").scrub.strip, name] } }
texts.group_by(&:first).each { |text, users| puts "", "=" * 80, "For #{users.map(&:last).uniq.join(', ')}:", "", text }
