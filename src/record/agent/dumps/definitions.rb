# frozen_string_literal: true

module HeapscopeAgent
  # Adds a `set` line to a dump's `Names` for each constant, with the file that defined it.
  #
  # Many gems can reopen one module, as they all do with Object. So only the file tells `top --by owner` which gem a
  # constant's value belongs to.
  module Definitions
    class << self
      # Appends the line to `out`. A constant that C code defines has no location or has line 0, and is left out.
      def add(out, owner, name, value)
        file, number = MODULE[:const_source_location].bind_call(owner, name, false)
        return unless file && number.positive? && worth_listing?(name, value)

        path = file.b.tr("\t\r\n", " ")
        out << "set\t#{Names.address(owner)}\t#{Names.address(value)}\t" << path << "\n"
      rescue NameError
        nil
      end

      private

      # A module is listed only under its own name, since `Alias = Other` does not make `Other` that file's. Plain
      # values such as numbers are never listed.
      def worth_listing?(name, value)
        case value
        when Module then "::#{MODULE[:name].bind_call(value)}".b.end_with?("::#{name}".b)
        when Integer, *Names::UNNAMED then false
        else true
        end
      end
    end
  end
end
