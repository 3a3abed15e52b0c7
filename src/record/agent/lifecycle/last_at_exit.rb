# frozen_string_literal: true

module HeapscopeAgent
  # Runs a block after all of the application's `at_exit` blocks. `lifecycle.rb` uses it for the dump at exit, which
  # must come after minitest's block, since the tests run inside that.
  module LastAtExit
    class << self
      # `at_exit` blocks run newest first, so normally the agent's runs last by being registered first. But a library
      # that is named on Ruby's command line, as in `ruby -rminitest/autorun`, is loaded before the agent. In that case
      # the agent's block is registered at the moment when the oldest block begins to run.
      #
      # The block gets true if it is certainly the last. It is not if an older one is written in C, and so cannot be
      # traced.
      def register(&block)
        oldest = registered_blocks.last
        is_in_ruby = Proc === oldest && CompiledCode.of(oldest) # rubocop:disable Style/CaseEquality
        is_in_ruby ? register_inside(oldest, &block) : Kernel.at_exit { block.call(oldest.nil?) }
      end

      private

      # The `at_exit` blocks so far, newest first. Ruby's Hash of roots compares its keys by identity, so the key is
      # searched for with `assoc`.
      def registered_blocks
        ObjectSpace.reachable_objects_from_root.to_a.assoc("end_proc")&.last.to_a
      end

      def register_inside(oldest, &block)
        is_registered = false
        TracePoint.new(:b_call) do
          Kernel.at_exit { block.call(true) } unless is_registered
          is_registered = true
        end.enable(target: oldest)
      end
    end
  end
end
