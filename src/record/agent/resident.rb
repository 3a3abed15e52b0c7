# frozen_string_literal: true

module HeapscopeAgent
  # This process's RSS, for the few moments that cannot wait until the recorder reads it: the end of a request, and a jump
  # while the threads that cause it still run. Without Linux's /proc the answer is nil.
  module Resident
    STATUS = "/proc/self/status"
    IS_KNOWN = File.exist?(STATUS)

    class << self
      def bytes
        read(/^VmRSS:\s*(\d+)/)
      end

      # Without mapped files.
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
