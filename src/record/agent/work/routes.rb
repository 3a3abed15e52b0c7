# frozen_string_literal: true

module HeapscopeAgent
  # Names a Rack request by its verb and its path, such as `GET /orders/:id`. `Frameworks` uses it for requests under
  # Puma.
  #
  # Any segment of a path can be a token or a user's name, which must not reach the recording. So a segment is kept only
  # if it is known from somewhere other than the request: `ROUTE_WORDS`, a class's name, or a literal in the code.
  module Routes
    VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS].freeze
    WORD = /\A([a-z][a-z_-]{0,23})(?:\.(?:atom|css|csv|html|ico|js|json|pdf|rss|txt|xlsx|xml|zip))?\z/.freeze
    VERSION = /\Av\d\z/.freeze
    MOST_SEGMENTS = 4
    # `in_code?` remembers at most this many answers, and says no to any further segment.
    MOST_TESTED = 2_000
    # Whether the test in `in_code?` works. Ruby 2.7 returns a different copy for any text, so every segment would seem
    # to be in the code.
    CAN_TEST_LITERALS = RUBY_VERSION >= "3"

    # The answers of `in_code?`, by the hash of the segment.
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

      # Whether the application has a class for this word, such as LineItem for `line_item`.
      def class?(word)
        word.match?(/\A[a-z]/) && MODULE[:const_defined?].bind_call(Object, word.split(/[_-]/).map(&:capitalize).join, false)
      end

      # Whether loaded code has the segment as a literal, such as "/hungry" in `get "/hungry"`.
      #
      # Ruby keeps one shared copy of each literal, and `-text` returns that copy if there is one. Otherwise it makes
      # `text` the shared copy, which would change the answer next time. So each segment is tested only once.
      def in_code?(segment)
        return false unless CAN_TEST_LITERALS && WORD.match?(segment)

        @is_in_code.fetch(segment.hash) do |key|
          next false if @is_in_code.size >= MOST_TESTED

          text = "/#{segment}".encode("UTF-8").freeze
          @is_in_code[key] = !(-text).equal?(text)
        end
      end
    end
  end
end
