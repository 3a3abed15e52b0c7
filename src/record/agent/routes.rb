# frozen_string_literal: true

module HeapscopeAgent
  # Names a Rack request by its verb and its path: `GET /orders/:id`. Any part of a path can be a token or a user's name, so a
  # part is kept only if it is known from somewhere other than the request.
  module Routes
    VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS].freeze
    WORD = /\A([a-z][a-z_-]{0,23})(?:\.(?:atom|css|csv|html|ico|js|json|pdf|rss|txt|xlsx|xml|zip))?\z/.freeze
    VERSION = /\Av\d\z/.freeze
    MOST_SEGMENTS = 4
    MOST_JUDGED = 2_000
    # Ruby 2.7 gives another copy for any text, so that all would seem to be in the code.
    TELLS_LITERALS = RUBY_VERSION >= "3"

    # For the hash of each first segment, whether the program's code has it.
    @is_in_code = {}

    class << self
      def name(env)
        method, path = %w[REQUEST_METHOD PATH_INFO].map { |key| Frameworks.text(Frameworks.entry(env, key)).b }
        segments = path.split("/", MOST_SEGMENTS + 2).drop(1).first(MOST_SEGMENTS).reject(&:empty?)
        kept = segments.map.with_index { |segment, index| known?(segment) || (index.zero? && in_code?(segment)) ? segment : ":id" }
        "#{VERBS.include?(method) ? method : 'OTHER'} /#{kept.join('/')}"
      end

      private

      def known?(segment)
        word = segment[WORD, 1] or return VERSION.match?(segment)
        forms = [word, word.delete_suffix("s"), word.delete_suffix("es"), word.sub(/ies\z/, "y")]
        forms.any? { |form| ROUTE_WORDS.key?(form) } || (word.end_with?("s") && forms.drop(1).any? { |form| class?(form) })
      end

      # `line_items` is a route where the program has a class LineItem.
      def class?(word)
        word.match?(/\A[a-z]/) && MODULE[:const_defined?].bind_call(Object, word.split(/[_-]/).map(&:capitalize).join, false)
      end

      # Ruby keeps one shared copy of each literal in loaded code, such as "/hungry" in `get "/hungry"`. Asking for the shared
      # copy of a text makes one, so each is asked about only once.
      def in_code?(segment)
        return false unless TELLS_LITERALS && WORD.match?(segment)

        @is_in_code.fetch(segment.hash) do |key|
          next false if @is_in_code.size >= MOST_JUDGED

          text = "/#{segment}".encode("UTF-8").freeze
          @is_in_code[key] = !(-text).equal?(text)
        end
      end
    end
  end
end
