//! Judges a cohort by the ages of its members. `docs/leaks.md` explains each rule.

use super::eviction::{Eviction, spare_rows};
use super::outlook::{Bound, Judgement, Outlook};
use crate::analysis::leaks::measure::cohort::Cohort;
use crate::analysis::leaks::measure::holding::{Holding, Structure};
use crate::analysis::leaks::measure::scene::Scene;
use crate::analysis::leaks::measure::timeline::{MIN_GENERATIONS, Timeline};
use crate::util::units::{count, counted};

/// Bounds on the pace: births in the last two fifths over those in the two before. A memo table
/// at `LEVELLED` is nine tenths full; one at `STEADY` has yet to get half of its keys.
const LEVELLED: f64 = 0.4;
const STEADY: f64 = 0.72;
/// Ruby resizes its heap in steps, which can make all later generations this much shorter.
const STEPPED: f64 = 0.55;
/// Generations are not time, so even a steady leak can speed up this much.
const QUICKENED: f64 = 2.0;
/// With fewer births than this, or births in fewer generations, a pace is mostly chance.
pub const ENOUGH_BIRTHS: f64 = 30.0;
const ENOUGH_BURSTS: u32 = 20;
/// Enough to tell an even pace from one that falls by a sixth.
const MANY_BIRTHS: f64 = 500.0;

pub struct Ages<'a> {
    scene: &'a Scene<'a>,
    timeline: &'a Timeline,
    holding: &'a Holding<'a>,
    cohort: &'a Cohort,
    /// The generation of the oldest member, and how many there are from then on.
    first: u32,
    span: u32,
    /// The births in each fifth of the span.
    fifths: Vec<f64>,
    occupied: u32,
    eviction: Option<Eviction>,
}

impl<'a> Ages<'a> {
    pub fn judge(
        scene: &'a Scene<'a>,
        timeline: &'a Timeline,
        holding: &'a Holding<'a>,
        cohort: &'a Cohort,
    ) -> Option<Judgement> {
        // Members that come with their holders say nothing of them; the holders' holder is judged.
        if 5 * cohort.arrivals < cohort.members.len() {
            return None;
        }
        let first = cohort.births.first().filter(|&first| first <= timeline.end)?;
        let ages = Self {
            scene,
            timeline,
            holding,
            cohort,
            first,
            span: timeline.end - first + 1,
            fifths: cohort.births.spread(first, timeline.end, 5),
            occupied: cohort.births.occupied(timeline.end),
            eviction: Eviction::of(scene, holding, cohort),
        };
        Some(ages.verdict())
    }

    fn verdict(&self) -> Judgement {
        if self.timeline.is_code_loading(&self.cohort.births) {
            return Judgement::bounded(Bound::CodeLoading);
        }
        if self.eviction == Some(Eviction::Capped) {
            return Judgement::bounded(Bound::Capped);
        }
        if self.has_stopped() {
            return Judgement::bounded(Bound::NotGrowing);
        }
        if self.span < MIN_GENERATIONS {
            return if self.began_in_time(self.timeline.boot_end) && self.occupied > 2 {
                Judgement::undecided("it has grown since boot, but over too few generations")
            } else {
                Judgement::bounded(Bound::Recent)
            };
        }
        let judgement = if self.is_sparse() { self.by_bursts() } else { self.by_pace() };
        match judgement.outlook {
            Outlook::Bounded(_) => judgement,
            _ => self.by_beginning(judgement),
        }
    }

    /// Whether the silence at the end is too long to be one more pause.
    fn has_stopped(&self) -> bool {
        let last = self.cohort.births.last().unwrap_or(self.first);
        let silence = f64::from(self.timeline.end.saturating_sub(last));
        let usual_gap = f64::from(last - self.first) / f64::from(self.occupied.max(2) - 1);
        silence > (4.0 * usual_gap).max(3.0).max(0.1 * f64::from(self.span))
    }

    fn total(&self) -> f64 {
        self.fifths.iter().sum()
    }

    /// The first fifth is left out, since a warm-up can swell it.
    fn pace(&self) -> f64 {
        (self.fifths[3] + self.fifths[4]) / (self.fifths[1] + self.fifths[2]).max(0.5)
    }

    /// New entries may then be taking the places of those.
    fn was_filled_first(&self) -> bool {
        self.cohort.from_boot as f64 + self.fifths[0] > 3.0 * self.fifths[2].max(self.fifths[3])
    }

    fn is_sparse(&self) -> bool {
        self.total() < ENOUGH_BIRTHS
            || (self.occupied < ENOUGH_BURSTS && 2 * self.occupied < self.span)
    }

    fn by_bursts(&self) -> Judgement {
        let late_share = (self.fifths[3] + self.fifths[4]) / self.total();
        let fifths_with_births = self.fifths.iter().filter(|&&births| births > 0.0).count();
        if late_share < 0.15 {
            Judgement::bounded(Bound::LevellingOff)
        } else if late_share > 0.8 || self.eviction == Some(Eviction::Overwritten) {
            Judgement::bounded(Bound::Churning)
        } else if self.occupied >= 5 && fifths_with_births >= 4 {
            Judgement::leak(format!(
                "it grew in {} separate generations, early and late alike, and kept each addition",
                self.occupied
            ))
        } else if fifths_with_births >= 3 {
            Judgement::undecided(format!(
                "it grew in only {}, too few to show a trend",
                counted(self.occupied.into(), "generation")
            ))
        } else {
            Judgement::bounded(Bound::Recent)
        }
    }

    fn by_pace(&self) -> Judgement {
        let (pace, fifths) = (self.pace(), &self.fifths);
        let is_shuffled = self.is_ordered() && self.cohort.is_shuffled();
        if pace > QUICKENED || (is_shuffled && pace > 1.0 / STEADY) {
            self.by_quickening(is_shuffled)
        } else if pace >= LEVELLED && self.was_filled_first() && is_shuffled {
            Judgement::bounded(Bound::Churning)
        } else if pace >= STEADY && is_shuffled {
            Judgement::undecided(
                "its entries are of all ages but in no order, as in a sorted list that grows, a sample of fixed size, or an LRU cache that is not yet full",
            )
        } else if let Some(eviction) =
            self.eviction.filter(|_| pace >= STEADY && self.was_filled_first())
        {
            Judgement::undecided(format!(
                "it was filled at the start and entries keep coming, but {}",
                eviction.in_words()
            ))
        } else if pace >= STEADY {
            Judgement::leak(format!(
                "entries keep coming: late generations left {pace:.1} times as many as early ones"
            ))
        } else if is_level(&fifths[2..], ENOUGH_BIRTHS, 0.8) && !is_shuffled {
            Judgement::leak("after a warm-up, entries keep coming at an even pace")
        } else if pace >= STEPPED && is_level(&fifths[3..], MANY_BIRTHS, 0.95) && !is_shuffled {
            Judgement::leak(
                "entries keep coming at an even pace, after a step down such as more frequent collections cause",
            )
        } else if pace < LEVELLED || fifths[4] < 0.1 * fifths[0] {
            Judgement::bounded(Bound::LevellingOff)
        } else {
            Judgement::undecided(format!(
                "growth is slowing, to {:.0}% of its earlier pace: a cache that is still filling looks like this",
                100.0 * pace
            ))
        }
    }

    /// Mostly young members mean that old ones leave, unless something else explains it.
    fn by_quickening(&self, is_shuffled: bool) -> Judgement {
        let moment =
            |tenths: u32| self.first + (u64::from(self.span) * u64::from(tenths) / 10) as u32;
        let heap_growth =
            self.timeline.heap_size(moment(8)) as f64 / self.timeline.heap_size(moment(4)) as f64;
        let were_it_steady = 5.0 * self.fifths[4];
        if is_shuffled {
            Judgement::bounded(Bound::Churning)
        } else if is_level(&self.fifths[..3], 10.0, 0.6) {
            Judgement::leak("most entries leave again, but a steady share stays for good")
        } else if self.eviction.is_none() && self.pace() <= QUICKENED * heap_growth {
            Judgement::leak(
                "entries keep coming, more per generation as the heap grows and collections get rarer",
            )
        } else if self.eviction.is_none() && self.cannot_have_lost(were_it_steady - self.total()) {
            Judgement::leak(
                "entries come ever faster, and its table shows that they are not deleted",
            )
        } else {
            Judgement::bounded(Bound::Churning)
        }
    }

    /// A queue's members are as evenly aged as a leak's. It differs in having lost the oldest.
    fn by_beginning(&self, mut judgement: Judgement) -> Judgement {
        let timeline = self.timeline;
        let holder_born = self.cohort.holder_born.unwrap_or(0);
        let first_call = self.cohort.site.and_then(|site| timeline.first_call(site));
        let ran_before =
            self.cohort.from_boot > 0 || first_call.is_some_and(|call| !self.began_in_time(call));
        let idle = f64::from(
            self.first - holder_born.clamp(timeline.setup_end.min(self.first), self.first),
        );
        let share_of_life = f64::from(self.span) / f64::from(timeline.generations_since_boot());
        let is_holders_age = holder_born <= self.first + 1 && self.began_in_time(holder_born);
        let proof = if self.began_in_time(timeline.boot_end) {
            "the oldest, from just after boot, is still held"
        } else if self.eviction.is_some() && !self.began_in_time(timeline.setup_end) {
            return Judgement::bounded(Bound::Churning);
        } else if let Some(eviction) = self.eviction.filter(|_| ran_before) {
            return Judgement::undecided(format!(
                "it has grown since start-up, but {}",
                eviction.in_words()
            ));
        } else if self.began_in_time(timeline.setup_end) && !ran_before {
            "the oldest, from just after start-up, is still held"
        } else if first_call.is_some_and(|call| call.abs_diff(self.first) <= 1) {
            "it began when its line first ran, and the oldest is still held"
        } else if !ran_before && self.cannot_have_lost(idle * self.total() / f64::from(self.span)) {
            "it began late, but its table shows that no older entries were deleted"
        } else if is_holders_age && !ran_before && share_of_life >= 0.5 {
            "the oldest is as old as the holder"
        } else if share_of_life < 0.25
            || (is_holders_age && ran_before)
            || holder_born > self.first + 1
        {
            return Judgement::bounded(Bound::Recent);
        } else {
            return Judgement::undecided(format!(
                "nothing in it is older than generation {}: a leak began then, or older entries are dropped",
                count(self.first.into())
            ));
        };
        judgement.evidence.push(proof.to_owned());
        judgement
    }

    /// Whether the oldest member came about as soon after `moment` as members usually come.
    fn began_in_time(&self, moment: u32) -> bool {
        let usual_gap = f64::from(self.span) / f64::from(self.occupied);
        let patience = (3.0 * usual_gap).max(0.1 * f64::from(self.span)).min(f64::from(self.span));
        f64::from(self.first.saturating_sub(moment)) <= patience
    }

    fn cannot_have_lost(&self, entries: f64) -> bool {
        self.holding.holders().len() == 1
            && spare_rows(self.scene, self.holding).is_some_and(|(_, spare)| entries > spare as f64)
    }

    fn is_ordered(&self) -> bool {
        matches!(self.holding.structure, Structure::Array | Structure::Hash)
    }
}

/// Whether all parts have `enough` births, and the least has `share` of the most.
fn is_level(parts: &[f64], enough: f64, share: f64) -> bool {
    let most = parts.iter().copied().fold(0.0, f64::max);
    parts.iter().all(|&births| births >= enough.max(share * most))
}
