# frozen_string_literal: true

module HeapscopeAgent
  # Adds up the units of work by their names, until the recorder is told. The application's threads add without a lock, and
  # any of them can lose its turn while it does.
  class Totals
    MOST_NAMES = 200
    OTHERS = "(other)"

    # `step` is the one unit under which memory rose most.
    Row = Struct.new(:kind, :name, :runs, :objects, :grew_bytes, :step)

    def initialize
      @rows = {}
      @taken = {}
    end

    # `rise` is that of RSS while the unit ran, and `share` its part of the CPU time.
    def add(unit, rise, share)
      row = row_of(unit)
      row.runs += 1
      row.objects += unit.meter.objects
      row.grew_bytes += (share * rise).round
      return unless share * rise > (row.step ? row.step[:bytes] * row.step[:percent] / 100 : 0)

      row.step = { bytes: rise, percent: (100 * share).round, time_ms: Core.unix_ms }
    end

    # What was added since the last call. A thread may have been adding to a row just then, so those are looked at once more.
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

    # Allocating can start a collection, after which another thread may have been first.
    def keep(row)
      @rows[row.name] ||= row
    end

    def drain(row)
      taken = row.to_h
      %i[runs objects grew_bytes].each { |count| row[count] -= taken[count] }
      row.step = nil
      taken
    end
  end
end
