# frozen_string_literal: true

module HeapscopeAgent
  # Reads this process's RSS in bytes. The result is nil without Linux's /proc.
  #
  # The recorder normally reads RSS from outside. The agent does so only at moments that cannot wait: `Work` at the end
  # of a request, and `Surges` while the threads that cause a jump are still running.
  module Rss
    STATUS = "/proc/self/status"
    IS_KNOWN = File.exist?(STATUS)

    class << self
      def bytes
        read(/^VmRSS:\s*(\d+)/)
      end

      # RSS without mapped files.
      def anonymous_bytes
        read(/^RssAnon:\s*(\d+)/)
      end

      private

      def read(pattern)
        File.binread(STATUS)[pattern, 1]&.then { |kibibytes| kibibytes.to_i * 1024 } if IS_KNOWN
      rescue SystemCallError
        nil
      end
    end
  end
end
