//! How each part of memory changed from dump to dump. The log says whether memory grows, and these
//! say in what.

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

pub struct Ledgers<'a> {
    /// Never empty.
    all: &'a [Ledger],
    outline: &'a Outline,
    /// The place of the last that is from the warm-up, or else of the first.
    warm: usize,
    /// Whether most of the rise came before the first, so that only its outcome was measured.
    began_late: bool,
}

/// What one part did.
pub struct Gain {
    /// From the first dump to the last.
    pub change: Change,
    /// Since the warm-up, and for each unit of time.
    pub late_bytes: f64,
    pub rate: f64,
    /// Whether the dumps alone show that it keeps growing.
    pub is_steady: bool,
    /// The same, but by any amount that can be measured.
    pub is_creeping: bool,
}

impl<'a> Ledgers<'a> {
    pub fn of(facts: &'a Facts, outline: &'a Outline) -> Option<Self> {
        let (first, last) = facts.ledgers.first().zip(facts.ledgers.last())?;
        let rise_since = |ledger: &Ledger| outline.size - value_at(&facts.memory, ledger.moment);
        let rise = outline.gradual_rise + outline.stepped_bytes();
        let in_warm_up = facts.ledgers.partition_point(|it| it.moment <= WARM_UP * facts.span);
        let is_recent = rise_since(last) <= (STALE_SHARE * rise).max(RSS_NOISE.of(outline.size));
        is_recent.then(|| Self {
            all: &facts.ledgers,
            outline,
            warm: in_warm_up.saturating_sub(1),
            began_late: in_warm_up == 0 && 2.0 * (rise_since(first) - rise_since(last)) < rise,
        })
    }

    pub fn last(&self) -> &Ledger {
        &self.all[self.all.len() - 1]
    }

    /// Whether a small rise came before the first dump, and may as well be in what is free now.
    pub fn is_ambiguous(&self) -> bool {
        let (rise, free) = (self.outline.gradual_rise, self.last().parts.bytes(FREE) as f64);
        self.began_late && rise < self.outline.working_room() && rise <= free
    }

    fn points(&self, parts: &[Part]) -> Vec<Point> {
        self.all.iter().map(|it| (it.moment, it.parts.bytes(parts) as f64)).collect()
    }

    /// By how much live objects have fallen from their most, as they do when a program ends.
    pub fn released_bytes(&self) -> f64 {
        let most = self.points(LIVE).iter().map(|it| it.1).fold(0.0, f64::max);
        most - self.last().parts.bytes(LIVE) as f64
    }

    pub fn gain(&self, parts: &[Part]) -> Gain {
        if self.began_late {
            return self.estimated_gain(parts);
        }
        let points = self.points(parts);
        let (later, last) = (&points[self.warm..], points[points.len() - 1]);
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

    /// Without a dump from before the rise, it is charged to the part that has most room for it, if
    /// that is at least half as big. Otherwise it counts as other memory.
    fn estimated_gain(&self, parts: &[Part]) -> Gain {
        let room = |parts: &[Part]| {
            let own = if parts == NATIVE || parts == OTHER { RUBYS_OWN_C_BYTES } else { 0.0 };
            self.last().parts.bytes(parts) as f64 - own
        };
        let rise = self.outline.gradual_rise + self.outline.stepped_bytes();
        // Live objects come last, since those from boot are many.
        let likeliest = [FREE, NATIVE, OTHER, TRACER]
            .into_iter()
            .max_by(|a, b| room(a).total_cmp(&room(b)))
            .into_iter()
            .chain([LIVE])
            .find(|it| 2.0 * room(it) >= rise);
        let (charged, most) = likeliest.map_or((OTHER, rise), |it| (it, room(it).min(rise)));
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
    pub fn bytes(&self) -> f64 {
        (self.change.to - self.change.from) as f64
    }
}
