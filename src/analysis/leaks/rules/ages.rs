//! Judges a cohort by the generations in which its members were born.
//!
//! The time from the oldest member until now is cut into fifths. A leak has about as many births in
//! each, and still has its oldest. A cache that fills has ever fewer, and one that evicts has mostly
//! young members. `docs/reference/leaks.md` lists the cases.

use super::clock::Clock;
use super::finding::{Bound, Eviction, Finding, Gap, Growth, Pattern, Start};
use super::{coverage, loading};
use crate::analysis::curve::Shape;
use crate::analysis::leaks::facts::{CohortFacts, History, HolderFacts, Structure};
use crate::analysis::thresholds::*;

/// `check` is a second clock, by which a cohort must not grow if it is to be cleared. `live_objects`
/// are those of the newest dump.
pub fn judge(
    history: &History,
    live_objects: u64,
    (clock, check): &(Clock, Option<Clock>),
    holder: &HolderFacts,
    cohort: &CohortFacts,
) -> Option<Finding> {
    // Members that come with their holders say nothing of them; the holders' holder is judged.
    if ARRIVALS * cohort.arrivals < cohort.births.total() {
        return None;
    }
    if loading::explains(history, &cohort.births) {
        return Some(Finding::Bounded(Bound::CodeLoading));
    }
    if holder.at_one_length > 0 && 2 * holder.at_one_length >= holder.collections {
        return Some(Finding::Bounded(Bound::Capped));
    }
    let is_as_old_as_members =
        cohort.holder_born.is_some_and(|born| Some(born) <= cohort.births.first());
    if holder.marks.is_exact_fit && holder.collections == 1 && is_as_old_as_members {
        return Some(Finding::Bounded(Bound::BuiltAtOnce));
    }
    let finding = Ages::new(history, [clock, clock], holder, cohort)?.judge();
    let checked =
        check.as_ref().and_then(|check| Ages::new(history, [clock, check], holder, cohort));
    Some(match (finding, checked.map(|it| it.judge())) {
        (Finding::Grows(_), _) if holder.at_one_length > 0 => Finding::CannotTell(Gap::SomeCapped),
        (Finding::Grows(_), _) if coverage::has_lost_ages(history) => {
            Finding::CannotTell(Gap::AgesLost)
        }
        (Finding::Grows(_), _) if is_in_bulk(live_objects, cohort) => {
            Finding::CannotTell(Gap::InBulk)
        }
        (Finding::Bounded(Bound::Recent), _)
            if coverage::calm_generations(history, live_objects) < MIN_GENERATIONS as usize =>
        {
            Finding::CannotTell(Gap::FewGenerations)
        }
        (Finding::Bounded(Bound::NotGrowing), _) if worked_after(history, cohort) => finding,
        (Finding::Bounded(_), Some(Finding::Grows(_))) => Finding::CannotTell(Gap::ClocksDisagree),
        (Finding::Bounded(_), Some(doubtful @ Finding::CannotTell(_))) => doubtful,
        _ => finding,
    })
}

/// Whether the members alone swelled the heap as fast as loading a table does.
fn is_in_bulk(live_objects: u64, cohort: &CohortFacts) -> bool {
    let before = live_objects.saturating_sub(cohort.weight.objects).max(1);
    let times = live_objects as f64 / before as f64;
    times.powf(1.0 / cohort.births.0.len() as f64) >= 1.0 + BULK
}

/// Whether the process went on to leave other objects behind until lately, not just by loading code,
/// and for longer than the members usually take to come.
fn worked_after(history: &History, cohort: &CohortFacts) -> bool {
    let Some((first, last)) = cohort.births.first().zip(cohort.births.last()) else { return false };
    let midway = last + history.end.saturating_sub(last) / 2;
    let later = history.survivors.between(midway.max(last.saturating_add(2)), history.end);
    let quiet = later.iter().filter(|it| history.new_files.within(it.0, it.0) == 0);
    let usual_gap = ((last - first) as usize + 1).div_ceil(cohort.births.0.len());
    quiet.clone().count() >= ENDING_GAPS as usize * usual_gap
        && quiet.map(|&(_, objects)| objects).sum::<u64>() >= LEAST_CHANGE
}

struct Ages<'a> {
    history: &'a History,
    /// For the time before the oldest member, and for the time since.
    before: &'a Clock,
    clock: &'a Clock,
    holder: &'a HolderFacts,
    cohort: &'a CohortFacts,
    /// The generations with a birth. Never empty.
    births: &'a [(u32, u64)],
    /// The generation of the oldest member, and the time since it began.
    first: u32,
    span: f64,
    /// The births in each fifth of the span.
    fifths: Vec<f64>,
}

/// Births with no long pause between them.
struct Wave {
    members: u64,
    pause_before: f64,
}

impl<'a> Ages<'a> {
    fn new(
        history: &'a History,
        [before, clock]: [&'a Clock; 2],
        holder: &'a HolderFacts,
        cohort: &'a CohortFacts,
    ) -> Option<Self> {
        let births = cohort.births.between(0, clock.end);
        let first = births.first()?.0;
        let (span, fifths) =
            (clock.now() - clock.start_of(first), clock.spread(&cohort.births, first, 5));
        Some(Self { history, before, clock, holder, cohort, births, first, span, fifths })
    }

    fn judge(&self) -> Finding {
        if let Some(bound) = self.ending() {
            return Finding::Bounded(bound);
        }
        if self.generations() < f64::from(MIN_GENERATIONS) {
            let is_brief = self.share_of_life_of_most() < RECENT
                && !(self.began_with_its_line() && self.births.len() > 2);
            let is_recent = is_brief || (self.births.len() < 2 && self.generations() > 2.0);
            return if is_recent {
                Finding::Bounded(Bound::Recent)
            } else {
                Finding::CannotTell(Gap::FewGenerations)
            };
        }
        let spread = if self.is_sparse() { self.by_bursts() } else { self.by_pace() };
        let has_slowed = matches!(
            spread,
            Err(Finding::Bounded(Bound::LevellingOff) | Finding::CannotTell(Gap::Slowing { .. }))
        );
        match self.by_waves().filter(|_| has_slowed).unwrap_or(spread) {
            Err(Finding::Bounded(bound)) => Finding::Bounded(bound),
            spread => match (self.start(), spread) {
                (Ok(start), Ok(pattern)) => Finding::Grows(Growth::ByAges(pattern, start)),
                (Err(finding), _) | (_, Err(finding)) => finding,
            },
        }
    }

    fn generations(&self) -> f64 {
        self.clock.generations_from(self.first)
    }

    fn share_of_life(&self) -> f64 {
        self.span / (self.span + self.wait_since(self.history.boot_end.saturating_add(1)))
    }

    /// The same without the oldest tenth of the members, which in an LRU cache are its favourites.
    fn share_of_life_of_most(&self) -> f64 {
        let mut older = 0.0;
        let most = self.births.iter().find(|&&(_, count)| {
            older += count as f64;
            older > STRAY * self.total()
        });
        let since = self.clock.start_of(most.map_or(self.first, |it| it.0));
        self.share_of_life() * (self.clock.now() - since) / self.span
    }

    /// The time from the start of `generation` until the oldest member's.
    fn wait_since(&self, generation: u32) -> f64 {
        self.before.start_of(self.first) - self.before.start_of(generation)
    }

    fn total(&self) -> f64 {
        self.fifths.iter().sum()
    }

    /// The first fifth is left out, since a warm-up can swell it.
    fn pace(&self) -> f64 {
        (self.fifths[3] + self.fifths[4]) / (self.fifths[1] + self.fifths[2]).max(0.5)
    }

    fn waves(&self) -> Vec<Wave> {
        let mut waves = vec![Wave { members: self.births[0].1, pause_before: 0.0 }];
        for pair in self.births.windows(2) {
            let pause_before = self.clock.start_of(pair[1].0) - self.clock.end_of(pair[0].0);
            match waves.last_mut().filter(|_| pause_before < LONG_PAUSE * self.span) {
                Some(wave) => wave.members += pair[1].1,
                None => waves.push(Wave { members: pair[1].1, pause_before }),
            }
        }
        waves
    }

    /// `Some` if the silence at the end is too long to be one more pause.
    fn ending(&self) -> Option<Bound> {
        let last = self.cohort.births.last()?;
        let silence = self.clock.now() - self.clock.end_of(last);
        let usual_gap = (self.span - silence) / self.births.len() as f64;
        let waves = self.waves();
        let big = waves.iter().filter(|wave| wave.members as f64 >= STRAY * self.total());
        let longest_pause = big.map(|wave| wave.pause_before).fold(0.0, f64::max);
        let is_younger_than_members = self.holder.collections == 1
            && self.cohort.holder_born.is_some_and(|born| born >= last && born < self.clock.end);
        if silence <= 2.0 * longest_pause {
            None
        } else if silence
            > (ENDING_GAPS * usual_gap)
                .max(PATIENT_GAPS * self.span / self.generations())
                .max(LONG_PAUSE * self.span)
        {
            Some(Bound::NotGrowing)
        } else {
            // One that is copied for each addition is also younger, but has no silence.
            let is_dense = 2 * self.births.len() > (last - self.first) as usize;
            (is_younger_than_members && is_dense && last.saturating_add(2) < self.clock.end)
                .then_some(Bound::BuiltAtOnce)
        }
    }

    fn is_sparse(&self) -> bool {
        let occupied = self.births.len();
        self.total() < ENOUGH_ENTRIES
            || (occupied < ENOUGH_BURSTS && 2.0 * (occupied as f64) < self.generations())
    }

    /// Here and below, `Ok` is how a leak would look, and `Err` is what is found instead.
    fn by_bursts(&self) -> Result<Pattern, Finding> {
        let late_share = (self.fifths[3] + self.fifths[4]) / self.total();
        let (occupied, fifths_with_births) =
            (self.births.len(), self.fifths.iter().filter(|&&it| it > 0.0).count());
        if late_share < LATE_BURSTS.0 {
            Err(Finding::Bounded(Bound::LevellingOff))
        } else if late_share > LATE_BURSTS.1 || self.eviction() == Some(Eviction::Overwritten) {
            Err(Finding::Bounded(Bound::Churning))
        } else if occupied >= FEWEST_BURSTS && fifths_with_births >= 4 && late_share >= SLIGHT {
            Ok(Pattern::Bursts { generations: occupied })
        } else if fifths_with_births >= 3 {
            Err(Finding::CannotTell(Gap::FewBursts { count: self.waves().len() }))
        } else {
            Err(Finding::Bounded(Bound::Recent))
        }
    }

    /// `None` unless the last of several waves is about as big as any.
    fn by_waves(&self) -> Option<Result<Pattern, Finding>> {
        let waves = self.waves();
        let (count, most) = (waves.len(), waves.iter().map(|wave| wave.members).max()?);
        let verdict = if count > 2 {
            Ok(Pattern::Waves { count })
        } else {
            Err(Finding::CannotTell(Gap::FewBursts { count }))
        };
        (count > 1 && 2 * waves[count - 1].members >= most).then_some(verdict)
    }

    fn by_pace(&self) -> Result<Pattern, Finding> {
        let (pace, fifths) = (self.pace(), &self.fifths);
        let (is_steady, has_levelled) =
            (Shape::of_pace(pace) == Shape::Growing, Shape::of_pace(pace) == Shape::Level);
        let is_shuffled = self.is_ordered() && self.cohort.order.is_shuffled();
        // New entries may then be taking the places of those.
        let was_filled_first =
            self.cohort.from_boot as f64 + fifths[0] > FILLED_FIRST * fifths[2].max(fifths[3]);
        if is_shuffled && (pace > 1.0 / STEADY || (!has_levelled && was_filled_first)) {
            Err(Finding::Bounded(Bound::Churning))
        } else if pace > QUICKENED {
            self.by_quickening()
        } else if is_steady && is_shuffled {
            Err(Finding::CannotTell(Gap::Shuffled))
        } else if let Some(eviction) = self.eviction().filter(|_| is_steady && was_filled_first) {
            Err(Finding::CannotTell(Gap::Evicts(eviction)))
        } else if is_steady {
            Ok(Pattern::Even { pace })
        } else if is_level(&fifths[2..], ENOUGH_ENTRIES, EVEN) && !is_shuffled {
            Ok(Pattern::EvenAfterWarmUp)
        } else if pace >= STEPPED && is_level(&fifths[3..], MANY_ENTRIES, VERY_EVEN) && !is_shuffled
        {
            Ok(Pattern::EvenAfterStep)
        } else if is_level(&fifths[3..], ENOUGH_ENTRIES, EVEN) && !is_shuffled {
            // A cache that fills slows down to the end. A leak that makes generations shorter need not.
            Err(Finding::CannotTell(Gap::SteadyTail))
        } else if has_levelled || (fifths[4] < STRAY * fifths[0] && fifths[4] < STEPPED * fifths[2])
        {
            Err(Finding::Bounded(Bound::LevellingOff))
        } else {
            Err(Finding::CannotTell(Gap::Slowing { pace }))
        }
    }

    /// Mostly young members mean that old ones leave, unless something else explains it.
    fn by_quickening(&self) -> Result<Pattern, Finding> {
        let heap_at = |share: f64| {
            let generation = self.first + (f64::from(self.clock.end - self.first) * share) as u32;
            self.history.survivors.within(0, generation) as f64
        };
        let were_it_steady = 5.0 * self.fifths[4];
        if is_level(&self.fifths[..3], ENOUGH_ENTRIES / 3.0, STEPPED) {
            Ok(Pattern::SomeStay)
        } else if self.eviction().is_some() {
            Err(Finding::Bounded(Bound::Churning))
        } else if self.pace() <= QUICKENED * heap_at(0.8) / heap_at(0.4) {
            Ok(Pattern::RarerCollections)
        } else if self.cannot_have_lost(were_it_steady - self.total()) {
            Ok(Pattern::Faster)
        } else {
            Err(Finding::Bounded(Bound::Churning))
        }
    }

    /// A queue's members are as evenly aged as a leak's. It differs in having lost the oldest.
    fn start(&self) -> Result<Start, Finding> {
        let (history, cohort, eviction) = (self.history, self.cohort, self.eviction());
        let holder_born = cohort.holder_born.unwrap_or(0);
        let ran_before = cohort.from_boot > 0
            || cohort.first_call.is_some_and(|call| !self.began_soon_after(call));
        let could_have_begun = holder_born.clamp(history.setup_end.min(self.first), self.first);
        let idle = self.wait_since(could_have_begun);
        let is_holders_age =
            holder_born <= self.first.saturating_add(1) && self.began_soon_after(holder_born);
        let is_most_of_life =
            history.saw_boot && !ran_before && self.share_of_life() >= MOST_OF_LIFE;
        let window = match self.share_of_life() < RECENT && self.followed_work() {
            true if eviction.is_some() => Finding::Bounded(Bound::Churning),
            true => Finding::Bounded(Bound::Recent),
            false => Finding::CannotTell(Gap::Window { oldest: self.first }),
        };
        if let Some(eviction) =
            eviction.filter(|_| self.holder.marks.ties > 2 && self.share_of_life() >= RECENT)
        {
            // Several collections of one length that lose members may each be at a limit.
            Err(Finding::CannotTell(Gap::Evicts(eviction)))
        } else if self.began_soon_after(history.boot_end)
            && (history.saw_boot || holder_born <= history.boot_end)
        {
            Ok(Start::AfterBoot)
        } else if eviction.is_some() && !self.began_soon_after(history.setup_end) {
            // A backlog is taken from the front, and never overwritten.
            Err(if eviction == Some(Eviction::Overwritten) {
                Finding::Bounded(Bound::Churning)
            } else {
                window
            })
        } else if let Some(eviction) = eviction.filter(|_| ran_before) {
            Err(Finding::CannotTell(Gap::Evicts(eviction)))
        } else if self.began_soon_after(history.setup_end) && !ran_before && history.saw_boot {
            Ok(Start::AfterSetup)
        } else if self.began_with_its_line() && history.saw_boot && self.share_of_life() >= ENDED {
            // For a shorter time, it may be a backlog during an outage.
            Ok(Start::FirstCall)
        } else if is_most_of_life && self.cannot_have_lost(idle * self.total() / self.span) {
            Ok(Start::TableIsWhole)
        } else if is_most_of_life && is_holders_age {
            Ok(Start::WithHolder)
        } else if is_holders_age && ran_before && self.followed_work() {
            Err(Finding::Bounded(Bound::Recent))
        } else {
            Err(window)
        }
    }

    /// Whether the time before the oldest member shows work, and so was not just collections.
    fn followed_work(&self) -> bool {
        let (history, cohort) = (self.history, self.cohort);
        // A line may run once at boot and keep nothing, so that alone shows no loss.
        let has_lost_its_first = cohort.from_boot == 0
            && cohort
                .first_call
                .is_some_and(|call| call > history.boot_end || self.eviction().is_some());
        let before = history
            .survivors
            .between(history.setup_end.saturating_add(1), self.first.saturating_sub(1));
        !self.began_with_its_line()
            && (has_lost_its_first
                || !self.before.counts_generations
                || before.len() >= MIN_GENERATIONS as usize / 2)
    }

    fn began_with_its_line(&self) -> bool {
        self.cohort.first_call.is_some_and(|call| call.abs_diff(self.first) <= 1)
    }

    /// Whether the oldest member came about as soon after `generation` as members usually come.
    fn began_soon_after(&self, generation: u32) -> bool {
        let usual_gap = self.span / self.births.len() as f64;
        let patience = (PATIENT_GAPS * usual_gap).max(LONG_PAUSE * self.span).min(self.span);
        self.wait_since(generation) <= patience
    }

    fn eviction(&self) -> Option<Eviction> {
        let (marks, order) = (self.holder.marks, self.cohort.order);
        if self.is_ordered() && (order.is_shuffled() || order.wraps_around()) {
            Some(Eviction::Overwritten)
        } else if marks.rows.is_some_and(|(rows, spare)| spare >= rows / 2) {
            Some(Eviction::OversizedTable)
        } else {
            marks.is_shifted.then_some(Eviction::Shifted)
        }
    }

    /// A Hash uses up its rows in order, and a full table is rebuilt for twice its entries. So one
    /// that is only added to is always over half full, and since it was last rebuilt has lost fewer
    /// entries than it has spare rows.
    fn cannot_have_lost(&self, entries: f64) -> bool {
        self.holder.collections == 1
            && self.holder.marks.rows.is_some_and(|(_, spare)| entries > spare as f64)
    }

    fn is_ordered(&self) -> bool {
        matches!(self.holder.structure, Structure::Array | Structure::Hash)
    }
}

/// Whether all parts have `enough` births, and the least has `share` of the most.
fn is_level(parts: &[f64], enough: f64, share: f64) -> bool {
    let most = parts.iter().copied().fold(0.0, f64::max);
    parts.iter().all(|&births| births >= enough.max(share * most))
}
