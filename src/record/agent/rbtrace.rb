# frozen_string_literal: true

# A patch for the `rbtrace` command, which `record/snapshot.rs` loads into it. It never runs in the application.
#
# When run as root, rbtrace raises kernel.msgmnb for the whole machine. heapscope sends one short message, which does
# not need that.
class RBTraceCLI
  singleton_class.prepend(Module.new { def check_msgmnb; end })
end
