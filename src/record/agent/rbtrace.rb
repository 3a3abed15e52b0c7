# frozen_string_literal: true

# Loaded into the `rbtrace` command, which as root would raise kernel.msgmnb for the whole machine.
# One short message needs no more room.
class RBTraceCLI
  singleton_class.prepend(Module.new { def check_msgmnb; end })
end
