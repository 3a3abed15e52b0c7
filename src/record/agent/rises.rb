# frozen_string_literal: true

module HeapscopeAgent
  # The stores that one run of a method or block has made so far. Until that run ends, it can still undo them.
  class Rises
    # Only this many of the latest stores can be taken back, so that a long loop does not pile them up.
    MOST = 16

    # `sample` is the `Tracker::Sample` that counts the store, and `amount` is by how much it raised the gauge.
    Rise = Struct.new(:sample, :amount)

    def initialize
      @rises = []
    end

    def add(sample, amount)
      sample.unsettled += 1
      @rises << Rise.new(sample, amount)
      @rises.shift.sample.unsettled -= 1 if @rises.size > MOST
    end

    # Yields the sample of each store that a fall of the gauge by `amount` undoes.
    #
    # The gauge does not say which entry left. Lines that are not known to write are cleared first, from the top, since
    # clean-up undoes what a method began with. After those, the latest store is.
    def take_back(amount)
      while amount.positive? && !@rises.empty?
        index = @rises.index { |it| !it.sample.direct? } || -1
        amount = -(@rises[index].amount -= amount)
        next if amount.negative?

        sample = @rises.delete_at(index).sample
        sample.unsettled -= 1
        yield sample
      end
    end

    # The run has ended, and its stores have lasted.
    def settle
      @rises.each { |rise| rise.sample.unsettled -= 1 }
    end
  end
end
