# frozen_string_literal: true

module HeapscopeAgent
  # Adds up finished units of work by name, until `Work` posts the totals to the recorder.
  #
  # The application's threads add to it without a lock, and Ruby can switch threads in the middle of any method here.
  class Totals
    # Between two posts, units with further names are added up under `OTHERS`.
    MOST_NAMES = 200
    OTHERS = "(other)"

    # The fields of `WorkTotals` in `recording/work.rs`. `step` describes the one run that accounts for most of the rise
    # in RSS.
    Row = Struct.new(:kind, :name, :runs, :objects, :grew_bytes, :step)

    def initialize
      @rows = {}
      @taken = {}
    end

    # `rise` is by how many bytes the peak of RSS rose while the unit ran. `share`, from 0 to 1, is the unit's part in
    # all that the process did meanwhile.
    def add(unit, rise, share)
      row = row_of(unit)
      row.runs += 1
      row.objects += unit.meter.objects
      row.grew_bytes += (share * rise).round
      return unless share * rise > (row.step ? row.step[:bytes] * row.step[:percent] / 100 : 0)

      row.step = { bytes: rise, percent: (100 * share).round, time_ms: Core.unix_ms }
    end

    # Returns what has been added since the last call. A thread may be in the middle of adding to a row that is taken
    # now, so the next call looks at these rows once more.
    def take
      tables = [@taken, @taken = @rows]
      @rows = {}
      tables.flat_map(&:values).filter_map { |row| drain(row) if row.runs.positive? || row.step }
    end

    private

    def row_of(unit)
      name = @rows.size < MOST_NAMES || @rows.key?(unit.name) ? unit.name : OTHERS
      @rows[name] || keep(Row.new(unit.kind, name, 0, 0, 0))
    end

    # Stores a new row, unless another thread has stored one of that name first. Allocating the row can start a
    # collection, which lets other threads run.
    def keep(row)
      @rows[row.name] ||= row
    end

    # Returns the row's figures and subtracts them from it, which keeps whatever another thread adds meanwhile.
    def drain(row)
      taken = row.to_h
      %i[runs objects grew_bytes].each { |count| row[count] -= taken[count] }
      row.step = nil
      taken
    end
  end
end
