# frozen_string_literal: true

module HeapscopeAgent
  # Writes the JSON of events and reads that of orders. Ruby's json library cannot be used, because loading it would fix
  # its version before Bundler has chosen one.
  #
  # It handles integers, true, false, nil, text, and Arrays and Hashes of those. Keys are read as Symbols.
  module Json
    TOKEN = /"(?:[^"\\]|\\.)*"|[\[\]{}]|[-\w]+/.freeze
    WORDS = { "null" => nil, "true" => true, "false" => false }.freeze
    ESCAPES = { "b" => "\b", "f" => "\f", "n" => "\n", "r" => "\r", "t" => "\t" }.freeze

    class << self
      def generate(value)
        case value
        when nil then "null"
        when Integer, true, false then value.to_s
        when Array then "[#{value.map { |it| generate(it) }.join(',')}]"
        when Hash then "{#{value.map { |key, it| "\"#{key}\":#{generate(it)}" }.join(',')}}"
        else "\"#{escaped(value.to_s)}\""
        end
      end

      # Parses JSON that the recorder has written. It checks nothing, so it must not be given any other.
      def parse(text)
        next_value(text.force_encoding("UTF-8").scan(TOKEN))
      end

      private

      def escaped(text)
        text.b.force_encoding("UTF-8").scrub.gsub(/["\\\x00-\x1f]/) { |special| "\\u#{special.ord.to_s(16).rjust(4, '0')}" }
      end

      def next_value(tokens)
        case (token = tokens.shift)
        when "[" then values_before("]", tokens)
        when "{" then values_before("}", tokens).each_slice(2).to_h.transform_keys(&:to_sym)
        when /\A"/ then token[1..-2].gsub(/\\(?:u\h{4}|.)/) { |escape| unescaped(escape) }
        else WORDS.fetch(token) { token.to_i }
        end
      end

      def values_before(closing, tokens)
        values = []
        values << next_value(tokens) until tokens.fetch(0) == closing
        tokens.shift
        values
      end

      def unescaped(escape)
        escape[1] == "u" ? [escape[2..].hex].pack("U") : ESCAPES.fetch(escape[1], escape[1])
      end
    end
  end
end
