# frozen_string_literal: true

module HeapscopeAgent
  # Names a Rack request by its verb and its path, with whatever may be an id or a secret folded: `GET /orders/:id`.
  module Routes
    VERBS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS].freeze
    WORD = /\A(?:[a-z][a-z_-]{0,23}(?:\.[a-z]{1,5})?|v\d)\z/.freeze
    MOST_SEGMENTS = 4
    # More words than this in one place are names of things, such as users.
    MOST_CHOICES = 12
    MOST_PATHS = 250

    # For the hash of each path, how many words have followed it.
    @choices = {}

    class << self
      def name(env)
        verb = VERBS.find { |known| known == env["REQUEST_METHOD"] } || "OTHER"
        segments = env["PATH_INFO"].to_s.b.split("/", MOST_SEGMENTS + 2).drop(1).first(MOST_SEGMENTS).reject(&:empty?)
        path = segments.inject("") { |above, segment| WORD.match?(segment) && word_path(above, segment) || "#{above}/:id" }
        "#{verb} #{path.empty? ? '/' : path}"
      end

      private

      def word_path(above, word)
        path = "#{above}/#{word}"
        return path if @choices.key?(path.hash)

        choices = @choices.fetch(above.hash, 0)
        return if @choices.size >= MOST_PATHS || (choices >= MOST_CHOICES && !above.empty?)

        @choices[above.hash] = choices + 1
        @choices[path.hash] = 0
        path
      end
    end
  end
end
