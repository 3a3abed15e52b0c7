# frozen_string_literal: true

# The area of every postcode, loaded at boot although few are ever looked up.
module Postcode
  AREAS = (10_000...18_000).to_h { |code| [code, "Area #{code} ".ljust(3_000, ".")] }

  def self.area_of(order)
    AREAS[10_000 + (order.id % AREAS.size)]
  end
end
