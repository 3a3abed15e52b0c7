# frozen_string_literal: true

module HeapscopeAgent
  # The highest RSS in bytes that the agent has seen since the first unit of work began. `Work` and `Surges` update it.
  #
  # A unit is charged only with raising this peak. So memory that is freed and taken again by each request counts once.
  module PeakRss
    @bytes = nil

    class << self
      def reset
        @bytes = nil
      end

      # Whether any unit of work has begun.
      def started?
        !@bytes.nil?
      end

      # The peak so far, for a unit that is beginning. The first call reads RSS. That lets other threads run, and one of
      # them may set the peak first.
      def bytes
        rss = Rss.bytes.to_i unless @bytes
        @bytes ||= rss
      end

      def note(rss)
        @bytes = [rss, @bytes].max if @bytes
      end

      # By how many bytes the peak has risen since the unit began.
      def rise_during(unit)
        @bytes - unit.starting_peak
      end
    end
  end
end
