# frozen_string_literal: true

module HeapscopeAgent
  # Lists the file that set each top-level constant, as lines for a dump's names. `Object` holds these constants for
  # everyone, so only the file tells `top --by owner` whose the value is.
  module Definitions
    class << self
      def list
        Names.constants_of(Object).filter_map { |name, value| line(name, value) }.join
      end

      private

      # A constant that C code sets has no place, or has line 0.
      def line(name, value)
        file, number = MODULE[:const_source_location].bind_call(Object, name, false)
        "defined\t#{Names.address(value)}\t".b << file.b.tr("\t\r\n", " ") << "\n" if file && number.positive?
      end
    end
  end
end
