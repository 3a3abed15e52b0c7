# frozen_string_literal: true

module HeapscopeAgent
  # The stores that one call of a watched method or block has made so far. `Tracker` keeps one for each such call.
  #
  # Until the call ends it can still undo them, as in `stack.push(item); yield; stack.pop`. A store that is undone is no
  # leak, and must not be reported.
  class PendingStores
    # Only this many of the latest stores can be undone. Older ones count as lasting, so that a long loop does not pile
    # them up.
    MOST = 16

    # `sample` is the `Tracker::Sample` that counts the store, and `amount` is by how much the holder grew.
    Store = Struct.new(:sample, :amount)

    def initialize
      @stores = []
    end

    def add(sample, amount)
      sample.unsettled += 1
      @stores << Store.new(sample, amount)
      @stores.shift.sample.unsettled -= 1 if @stores.size > MOST
    end

    # Accounts for the holder having shrunk by `amount`, and yields the sample of each store that this undoes.
    #
    # The size does not tell which entry left. Stores on lines that are not known to write to the holder are undone
    # first, oldest first, since clean-up undoes what a method began with. After those, the latest store is undone
    # first.
    def take_back(amount)
      while amount.positive? && !@stores.empty?
        index = @stores.index { |it| !it.sample.direct? } || -1
        amount = -(@stores[index].amount -= amount)
        next if amount.negative?

        sample = @stores.delete_at(index).sample
        sample.unsettled -= 1
        yield sample
      end
    end

    # Marks the remaining stores as lasting, because the call has ended.
    def settle
      @stores.each { |store| store.sample.unsettled -= 1 }
    end
  end
end
