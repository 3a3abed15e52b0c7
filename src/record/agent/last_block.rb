# frozen_string_literal: true

module HeapscopeAgent
  # Runs a block after all of the application's `at_exit` blocks, among them minitest's, in which the tests run.
  module LastBlock
    class << self
      # Those blocks run newest first, so the first to be registered is the last. But a library that is named on Ruby's command
      # line, as in `ruby -rminitest/autorun`, has come before the agent. Then ours is registered as the oldest block begins.
      # The block is told whether it is certainly the last.
      def register(&block)
        oldest = registered_blocks.last
        is_in_ruby = Proc === oldest && CompiledCode.of(oldest) # rubocop:disable Style/CaseEquality
        is_in_ruby ? register_inside(oldest, &block) : Kernel.at_exit { block.call(oldest.nil?) }
      end

      private

      # Newest first. The roots come in a Hash that compares its keys by identity.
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
