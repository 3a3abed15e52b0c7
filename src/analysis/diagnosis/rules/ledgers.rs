//! Works out how much each part of memory gained, from the *ledgers*: the division of RSS into
//! parts at each dump. The log says whether memory grows, and the ledgers say which part of it
//! does.

use crate::analysis::curve::{self, Point, Shape};
use crate::analysis::diagnosis::facts::{Facts, Ledger};
use crate::analysis::diagnosis::finding::Change;
use crate::analysis::diagnosis::outline::{Outline, value_at};
use crate::analysis::diagnosis::parts::Part;
use crate::analysis::thresholds::*;

pub const FREE: &[Part] = &[Part::MallocFree, Part::RubyFreeSlots];
pub const LIVE: &[Part] = &[Part::RubyLive];
pub const NATIVE: &[Part] = &[Part::Native];
pub const OTHER: &[Part] = &[Part::Other];
pub const TRACER: &[Part] = &[Part::Tracer];

/// The ledgers of one life, when the last of them is recent enough to explain its growth.
pub struct Ledgers<'a> {
    /// The ledgers, oldest first. There is at least one.
    all: &'a [Ledger],
    outline: &'a Outline,
    /// The index of the ledger from which growth is measured: the last one within the warm-up, or
    /// the first if none is that early.
    baseline: usize,
    /// Whether no ledger is from the warm-up, and less than half of the rise came between the first
    /// and the last. Gains must then be estimated from the last ledger alone.
    missed_the_rise: bool,
}

/// How much some parts of memory grew.
pub struct Gain {
    /// Their bytes at the last dump, and before: the least of those at the first dump, at the end
    /// of the warm-up and at the last dump. So `from` never exceeds `to`.
    pub change: Change,
    /// The bytes gained since the warm-up. It is never negative.
    pub late_bytes: f64,
    /// That gain for each second, or for each sample if the log has no clock.
    pub rate: f64,
    /// Whether the ledgers alone show that it keeps growing: at a steady pace, by a notable amount.
    pub is_steady: bool,
    /// Whether it grows at a steady pace by even a small amount, too little to be a cause.
    pub is_creeping: bool,
}

impl<'a> Ledgers<'a> {
    /// `None` if there is no ledger, or if too much of the rise came after the last one.
    pub fn of(facts: &'a Facts, outline: &'a Outline) -> Option<Self> {
        let (first, last) = facts.ledgers.first().zip(facts.ledgers.last())?;
        let rise_since = |ledger: &Ledger| outline.size - value_at(&facts.memory, ledger.moment);
        let rise = outline.gradual_rise + outline.stepped_bytes();
        let in_warm_up = facts.ledgers.partition_point(|it| it.moment <= WARM_UP * facts.span);
        let is_recent = rise_since(last) <= (STALE_SHARE * rise).max(RSS_NOISE.of(outline.size));
        is_recent.then(|| Self {
            all: &facts.ledgers,
            outline,
            baseline: in_warm_up.saturating_sub(1),
            missed_the_rise: in_warm_up == 0 && 2.0 * (rise_since(first) - rise_since(last)) < rise,
        })
    }

    pub fn last(&self) -> &Ledger {
        &self.all[self.all.len() - 1]
    }

    /// Whether the ledgers cannot tell if the rise matters: it is small, they missed it, and it
    /// would fit into the memory that is free at the last dump.
    pub fn is_ambiguous(&self) -> bool {
        let (rise, free) = (self.outline.gradual_rise, self.last().parts.bytes(FREE) as f64);
        self.missed_the_rise && rise < self.outline.working_room() && rise <= free
    }

    fn points(&self, parts: &[Part]) -> Vec<Point> {
        self.all.iter().map(|it| (it.moment, it.parts.bytes(parts) as f64)).collect()
    }

    /// How many bytes the live objects have lost since their highest ledger, as when a program
    /// ends.
    pub fn released_bytes(&self) -> f64 {
        let most = self.points(LIVE).iter().map(|it| it.1).fold(0.0, f64::max);
        most - self.last().parts.bytes(LIVE) as f64
    }

    /// How much these parts gained together.
    pub fn gain(&self, parts: &[Part]) -> Gain {
        if self.missed_the_rise {
            return self.estimated_gain(parts);
        }
        let points = self.points(parts);
        let (later, last) = (&points[self.baseline..], points[points.len() - 1]);
        let late_bytes = (last.1 - later[0].1).max(0.0);
        let is_even = curve::pace(later)
            .is_some_and(|pace| Shape::of_pace(pace) == Shape::Growing && pace < SHORT_INTERVAL);
        Gain {
            change: Change::new(points[0].1.min(later[0].1).min(last.1), last.1),
            late_bytes,
            rate: if late_bytes > 0.0 { curve::rate(later[0], last) } else { 0.0 },
            is_creeping: is_even && late_bytes >= 2.0 * CREEP.of(self.outline.size),
            is_steady: is_even && late_bytes >= NOTABLE.of(self.outline.size),
        }
    }

    /// How much of a rise these parts could contain: their size at the last dump, less what a bare
    /// Ruby has in them from its start.
    fn room_in(&self, parts: &[Part]) -> f64 {
        let from_start = if parts == NATIVE || parts == OTHER { RUBYS_OWN_C_BYTES } else { 0.0 };
        self.last().parts.bytes(parts) as f64 - from_start
    }

    /// Guesses the gain when the ledgers missed the rise. The rise is charged to the part that is
    /// biggest at the last dump, provided that this is at least half as big as the rise. If no part
    /// is, the rise counts as other memory.
    fn estimated_gain(&self, parts: &[Part]) -> Gain {
        let rise = self.outline.gradual_rise + self.outline.stepped_bytes();
        // Live objects are the last resort, since those from boot make that part big in any
        // process.
        let likeliest = [FREE, NATIVE, OTHER, TRACER]
            .into_iter()
            .max_by(|a, b| self.room_in(a).total_cmp(&self.room_in(b)))
            .into_iter()
            .chain([LIVE])
            .find(|it| 2.0 * self.room_in(it) >= rise);
        let (charged, most) =
            likeliest.map_or((OTHER, rise), |it| (it, self.room_in(it).min(rise)));
        let bytes = if parts.contains(&charged[0]) { most } else { 0.0 };
        let now = self.last().parts.bytes(parts) as f64;
        Gain {
            change: Change::new(now - bytes, now),
            late_bytes: bytes,
            rate: self.outline.gradual_rate * bytes / rise.max(1.0),
            is_steady: false,
            is_creeping: false,
        }
    }
}

impl Gain {
    /// The gain over all the dumps, including the warm-up.
    pub fn bytes(&self) -> f64 {
        (self.change.to - self.change.from) as f64
    }
}
