//! Judges a cohort by the generations in which its members were born. It needs only one traced
//! dump.
//!
//! The time from the oldest member until now is cut into **fifths**, and the members born in each
//! are counted:
//!
//! | Births in each fifth | Program | Finding |
//! |---|---|---|
//! | 200, 200, 200, 200, 200 | `LOG << entry` | a leak |
//! | 700, 200, 70, 20, 10 | `@memo[key] ||= value` | levelling off |
//! | 5, 15, 60, 220, 700 | an LRU cache | churning |
//! | 600, 400, 0, 0, 0 | a table that was filled once | no longer growing |
//!
//! Even births are not enough for a leak, since a queue or a window of the last hour has them too.
//! So two questions are asked: whether the births have a leak's [`Pattern`], and whether there is a
//! [`Start`], a reason to believe that no older members have left. `docs/method/how-it-decides.md`
//! lists the cases.

use super::clock::Clock;
use super::finding::{Bound, Eviction, Finding, Growth, Pattern, Start, Uncertainty};
use super::{coverage, loading};
use crate::analysis::curve::Shape;
use crate::analysis::leaks::facts::{CohortFacts, History, HolderFacts, Structure};
use crate::analysis::thresholds::*;

/// Judges one `cohort` of `holder`. `live_objects` is the count in the newest dump. The two clocks
/// are from [`Clock::for_ages`]: the cohort is judged by `clock`, and is not cleared if `check`
/// disagrees.
pub fn judge(
    history: &History,
    live_objects: u64,
    (clock, check): &(Clock, Option<Clock>),
    holder: &HolderFacts,
    cohort: &CohortFacts,
) -> Option<Finding> {
    // Members that were born with their collections do not show that those grow. If the collections
    // pile up, whatever holds them is judged for it.
    if MOST_MEMBERS_PER_ARRIVAL * cohort.arrivals < cohort.births.total() {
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
    // An Array that was made at its full size, as by `Array.new(n) { ... }`, gets members over time
    // as it is filled, but never gets longer.
    if holder.marks.is_exact_fit && holder.collections == 1 && is_as_old_as_members {
        return Some(Finding::Bounded(Bound::BuiltAtOnce));
    }
    let finding = CohortAges::new(history, [clock, clock], holder, cohort)?.judge();
    let checked =
        check.as_ref().and_then(|check| CohortAges::new(history, [clock, check], holder, cohort));
    Some(match (finding, checked.map(|it| it.judge())) {
        (Finding::Grows(_), _) if holder.at_one_length > 0 => {
            Finding::CannotTell(Uncertainty::SomeCapped)
        }
        (Finding::Grows(_), _) if coverage::has_lost_ages(history) => {
            Finding::CannotTell(Uncertainty::AgesLost)
        }
        (Finding::Grows(_), _) if is_in_bulk(live_objects, cohort) => {
            Finding::CannotTell(Uncertainty::InBulk)
        }
        (Finding::Bounded(Bound::Recent), _)
            if coverage::calm_generations(history, live_objects) < MIN_GENERATIONS as usize =>
        {
            Finding::CannotTell(Uncertainty::FewGenerations)
        }
        // The process has worked since the last member came, so the second clock is not needed.
        (Finding::Bounded(Bound::NotGrowing), _) if worked_after(history, cohort) => finding,
        (Finding::Bounded(_), Some(Finding::Grows(_))) => {
            Finding::CannotTell(Uncertainty::ClocksDisagree)
        }
        (Finding::Bounded(_), Some(doubtful @ Finding::CannotTell(_))) => doubtful,
        _ => finding,
    })
}

/// Whether the cohort alone made the heap grow as fast, in each generation with a birth, as loading
/// a big table does.
fn is_in_bulk(live_objects: u64, cohort: &CohortFacts) -> bool {
    let before = live_objects.saturating_sub(cohort.weight.objects).max(1);
    let times = live_objects as f64 / before as f64;
    times.powf(1.0 / cohort.births.0.len() as f64) >= 1.0 + BULK_LOAD_GROWTH
}

/// Whether the process kept working after the cohort's last birth, so that the cohort has stopped
/// and the process was not just idle.
///
/// The evidence is other survivors from the second half of the time since, in generations without
/// code loading. Those generations must outnumber the cohort's usual gap several times.
fn worked_after(history: &History, cohort: &CohortFacts) -> bool {
    let Some((first, last)) = cohort.births.first().zip(cohort.births.last()) else { return false };
    let midway = last + history.end.saturating_sub(last) / 2;
    let later = history.survivors.between(midway.max(last.saturating_add(2)), history.end);
    let quiet = later.iter().filter(|it| history.new_files.within(it.0, it.0) == 0);
    let usual_gap = ((last - first) as usize + 1).div_ceil(cohort.births.0.len());
    quiet.clone().count() >= ENDING_GAPS as usize * usual_gap
        && quiet.map(|&(_, objects)| objects).sum::<u64>() >= LEAST_CHANGE
}

/// One cohort's births, laid out on a clock.
struct CohortAges<'a> {
    history: &'a History,
    /// Measures the time before the oldest member. It is always the best clock.
    before: &'a Clock,
    /// Measures the time since the oldest member.
    clock: &'a Clock,
    holder: &'a HolderFacts,
    cohort: &'a CohortFacts,
    /// The generations with a birth, each with its count. Never empty.
    births: &'a [(u32, u64)],
    /// The generation of the oldest member.
    first: u32,
    /// The time from the start of that generation until now.
    span: f64,
    /// The births in each fifth of the span.
    fifths: Vec<f64>,
}

/// A run of births with no long pause in it.
struct Wave {
    members: u64,
    /// The time since the wave before. It is 0 for the first.
    pause_before: f64,
}

impl<'a> CohortAges<'a> {
    /// `None` if all the members were born after the last generation that is judged.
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

    /// A cohort is a leak if it has not stopped, spans enough generations, has a leak's pattern of
    /// births, and still has its first members.
    fn judge(&self) -> Finding {
        if let Some(bound) = self.ending() {
            return Finding::Bounded(bound);
        }
        if self.generations() < f64::from(MIN_GENERATIONS) {
            // A young cohort is taken for work in progress. But if it began when its line first ran
            // and has gained in three generations, it may be a leak that has just begun.
            let is_brief = self.share_of_life_of_most() < RECENT_SHARE
                && !(self.began_with_its_line() && self.births.len() > 2);
            let is_recent = is_brief || (self.births.len() < 2 && self.generations() > 2.0);
            return if is_recent {
                Finding::Bounded(Bound::Recent)
            } else {
                Finding::CannotTell(Uncertainty::FewGenerations)
            };
        }
        let spread = if self.is_sparse() { self.by_bursts() } else { self.by_pace() };
        let has_slowed = matches!(
            spread,
            Err(Finding::Bounded(Bound::LevellingOff)
                | Finding::CannotTell(Uncertainty::Slowing { .. }))
        );
        // A leak that grows in waves seems to be slowing if the dump falls in a pause.
        match self.by_waves().filter(|_| has_slowed).unwrap_or(spread) {
            Err(Finding::Bounded(bound)) => Finding::Bounded(bound),
            spread => match (self.start(), spread) {
                (Ok(start), Ok(pattern)) => Finding::Grows(Growth::ByAges(pattern, start)),
                (Err(finding), _) | (_, Err(finding)) => finding,
            },
        }
    }

    /// How many generations the span has.
    fn generations(&self) -> f64 {
        self.clock.generations_from(self.first)
    }

    /// The span as a share of the process's life since boot.
    fn share_of_life(&self) -> f64 {
        self.span / (self.span + self.wait_since(self.history.boot_end.saturating_add(1)))
    }

    /// Like [`Self::share_of_life`], but without the oldest tenth of the members. In an LRU cache
    /// those are the few entries that are read so often that they stay.
    fn share_of_life_of_most(&self) -> f64 {
        let mut older = 0.0;
        let most = self.births.iter().find(|&&(_, count)| {
            older += count as f64;
            older > STRAY_SHARE * self.total()
        });
        let since = self.clock.start_of(most.map_or(self.first, |it| it.0));
        self.share_of_life() * (self.clock.now() - since) / self.span
    }

    /// The time from the start of `generation` to the start of the oldest member's generation.
    fn wait_since(&self, generation: u32) -> f64 {
        self.before.start_of(self.first) - self.before.start_of(generation)
    }

    /// How many members were born in the span.
    fn total(&self) -> f64 {
        self.fifths.iter().sum()
    }

    /// The births in the last two fifths, divided by those in the two before. The first fifth is
    /// left out, since a warm-up can swell it.
    fn pace(&self) -> f64 {
        (self.fifths[3] + self.fifths[4]) / (self.fifths[1] + self.fifths[2]).max(0.5)
    }

    /// Splits the births at each long pause. There is always at least one wave.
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

    /// The reason why the cohort has stopped growing, if the silence since its last birth is too
    /// long to be one more pause.
    fn ending(&self) -> Option<Bound> {
        let last = self.cohort.births.last()?;
        let silence = self.clock.now() - self.clock.end_of(last);
        let usual_gap = (self.span - silence) / self.births.len() as f64;
        let waves = self.waves();
        let big = waves.iter().filter(|wave| wave.members as f64 >= STRAY_SHARE * self.total());
        let longest_pause = big.map(|wave| wave.pause_before).fold(0.0, f64::max);
        let is_younger_than_members = self.holder.collections == 1
            && self.cohort.holder_born.is_some_and(|born| born >= last && born < self.clock.end);
        if silence <= 2.0 * longest_pause {
            None
        } else if silence
            > (ENDING_GAPS * usual_gap)
                .max(TOLERATED_GAPS * self.span / self.generations())
                .max(LONG_PAUSE * self.span)
        {
            Some(Bound::NotGrowing)
        } else {
            // A collection that was made after its members, which came in quick succession, was
            // built from them. One that grows by `@all += [item]` is also younger than its members,
            // but has no silence at the end.
            let is_dense = 2 * self.births.len() > (last - self.first) as usize;
            (is_younger_than_members && is_dense && last.saturating_add(2) < self.clock.end)
                .then_some(Bound::BuiltAtOnce)
        }
    }

    /// Whether there are too few members, or too few generations with a birth, for the pace to be
    /// trusted.
    fn is_sparse(&self) -> bool {
        let occupied = self.births.len();
        self.total() < ENOUGH_ENTRIES
            || (occupied < ENOUGH_BURSTS && 2.0 * (occupied as f64) < self.generations())
    }

    /// Judges sparse births by how many of them are late, and by how many fifths have any.
    ///
    /// This and the next methods return `Ok` with the pattern if the births look like a leak's, and
    /// otherwise `Err` with the finding to give.
    fn by_bursts(&self) -> Result<Pattern, Finding> {
        let late_share = (self.fifths[3] + self.fifths[4]) / self.total();
        let (occupied, fifths_with_births) =
            (self.births.len(), self.fifths.iter().filter(|&&it| it > 0.0).count());
        if late_share < LATE_BURSTS.0 {
            Err(Finding::Bounded(Bound::LevellingOff))
        } else if late_share > LATE_BURSTS.1 || self.eviction() == Some(Eviction::Overwritten) {
            Err(Finding::Bounded(Bound::Churning))
        } else if occupied >= FEWEST_BURSTS && fifths_with_births >= 4 && late_share >= SLIGHT_SHARE
        {
            Ok(Pattern::Bursts { generations: occupied })
        } else if fifths_with_births >= 3 {
            Err(Finding::CannotTell(Uncertainty::FewBursts { count: self.waves().len() }))
        } else {
            Err(Finding::Bounded(Bound::Recent))
        }
    }

    /// Judges births that come in waves, as from a nightly job. It takes three waves to make a
    /// leak. `None` unless there are several, and the last is at least half as big as any.
    fn by_waves(&self) -> Option<Result<Pattern, Finding>> {
        let waves = self.waves();
        let (count, most) = (waves.len(), waves.iter().map(|wave| wave.members).max()?);
        let verdict = if count > 2 {
            Ok(Pattern::Waves { count })
        } else {
            Err(Finding::CannotTell(Uncertainty::FewBursts { count }))
        };
        (count > 1 && 2 * waves[count - 1].members >= most).then_some(verdict)
    }

    /// Judges plentiful births by their pace.
    fn by_pace(&self) -> Result<Pattern, Finding> {
        let (pace, fifths) = (self.pace(), &self.fifths);
        let (is_steady, has_levelled) =
            (Shape::of_pace(pace) == Shape::Growing, Shape::of_pace(pace) == Shape::Level);
        let is_shuffled = self.is_ordered() && self.cohort.order.is_shuffled();
        // If the holder got most of its members at its start, the later ones may only be replacing
        // those.
        let was_filled_first =
            self.cohort.from_boot as f64 + fifths[0] > FILLED_FIRST * fifths[2].max(fifths[3]);
        if is_shuffled && (pace > 1.0 / STEADY || (!has_levelled && was_filled_first)) {
            Err(Finding::Bounded(Bound::Churning))
        } else if pace > QUICKENED {
            self.by_quickening()
        } else if is_steady && is_shuffled {
            Err(Finding::CannotTell(Uncertainty::Shuffled))
        } else if let Some(eviction) = self.eviction().filter(|_| is_steady && was_filled_first) {
            Err(Finding::CannotTell(Uncertainty::Evicts(eviction)))
        } else if is_steady {
            Ok(Pattern::Even { pace })
        } else if is_level(&fifths[2..], ENOUGH_ENTRIES, EVEN) && !is_shuffled {
            Ok(Pattern::EvenAfterWarmUp)
        } else if pace >= STEPPED && is_level(&fifths[3..], MANY_ENTRIES, VERY_EVEN) && !is_shuffled
        {
            Ok(Pattern::EvenAfterStep)
        } else if is_level(&fifths[3..], ENOUGH_ENTRIES, EVEN) && !is_shuffled {
            // A cache that is filling slows down right to the end. This has stopped slowing, as a
            // leak may after its generations got shorter.
            Err(Finding::CannotTell(Uncertainty::SteadyTail))
        } else if has_levelled
            || (fifths[4] < STRAY_SHARE * fifths[0] && fifths[4] < STEPPED * fifths[2])
        {
            Err(Finding::Bounded(Bound::LevellingOff))
        } else {
            Err(Finding::CannotTell(Uncertainty::Slowing { pace }))
        }
    }

    /// Judges a cohort whose members are mostly young. That normally means that old ones are
    /// evicted, unless the old ones are evenly spread, generations have got longer, or the Hash
    /// cannot have lost so many.
    fn by_quickening(&self) -> Result<Pattern, Finding> {
        // This many members would have come in all, had they always come as fast as in the last
        // fifth.
        let were_it_steady = 5.0 * self.fifths[4];
        if is_level(&self.fifths[..3], ENOUGH_ENTRIES / 3.0, STEPPED) {
            Ok(Pattern::SomeStay)
        } else if self.eviction().is_some() {
            Err(Finding::Bounded(Bound::Churning))
        } else if self.pace() <= QUICKENED * self.survivors_until(0.8) / self.survivors_until(0.4) {
            Ok(Pattern::RarerCollections)
        } else if self.cannot_have_lost(were_it_steady - self.total()) {
            Ok(Pattern::Faster)
        } else {
            Err(Finding::Bounded(Bound::Churning))
        }
    }

    /// How many of the heap's live objects had been born when `share` of the span's generations had
    /// passed. Generations get longer in proportion to this.
    fn survivors_until(&self, share: f64) -> f64 {
        let generation = self.first + (f64::from(self.clock.end - self.first) * share) as u32;
        self.history.survivors.within(0, generation) as f64
    }

    /// Looks for a reason to believe that the oldest member is the first that ever came. A queue's
    /// members are as evenly aged as a leak's, and it differs only in having lost the oldest.
    /// Without such a reason, `Err` has the finding to give.
    fn start(&self) -> Result<Start, Finding> {
        let (history, cohort, eviction) = (self.history, self.cohort, self.eviction());
        let holder_born = cohort.holder_born.unwrap_or(0);
        // Whether the members' line ran well before the oldest member was born.
        let ran_before = cohort.from_boot > 0
            || cohort.first_call.is_some_and(|call| !self.began_soon_after(call));
        // `idle` is for how long the collection existed, after setup, without any member that it
        // still has.
        let could_have_begun = holder_born.clamp(history.setup_end.min(self.first), self.first);
        let idle = self.wait_since(could_have_begun);
        let is_holders_age =
            holder_born <= self.first.saturating_add(1) && self.began_soon_after(holder_born);
        let is_most_of_life =
            history.saw_boot && !ran_before && self.share_of_life() >= MOST_OF_LIFE;
        // This is the finding if nothing shows that the oldest member is the first.
        let window = match self.share_of_life() < RECENT_SHARE && self.followed_work() {
            true if eviction.is_some() => Finding::Bounded(Bound::Churning),
            true => Finding::Bounded(Bound::Recent),
            false => Finding::CannotTell(Uncertainty::Window { oldest: self.first }),
        };
        if let Some(eviction) =
            eviction.filter(|_| self.holder.marks.ties > 2 && self.share_of_life() >= RECENT_SHARE)
        {
            // Several collections of one length that lose members may each be at a limit.
            Err(Finding::CannotTell(Uncertainty::Evicts(eviction)))
        } else if self.began_soon_after(history.boot_end)
            && (history.saw_boot || holder_born <= history.boot_end)
        {
            Ok(Start::AfterBoot)
        } else if eviction.is_some() && !self.began_soon_after(history.setup_end) {
            // A backlog is taken from the front and never overwritten, so overwriting means a cache
            // or a ring buffer.
            Err(if eviction == Some(Eviction::Overwritten) {
                Finding::Bounded(Bound::Churning)
            } else {
                window
            })
        } else if let Some(eviction) = eviction.filter(|_| ran_before) {
            Err(Finding::CannotTell(Uncertainty::Evicts(eviction)))
        } else if self.began_soon_after(history.setup_end) && !ran_before && history.saw_boot {
            Ok(Start::AfterSetup)
        } else if self.began_with_its_line()
            && history.saw_boot
            && self.share_of_life() >= ENDED_SHARE
        {
            // It must have lasted a while, since a young cohort may be a backlog during an outage.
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

    /// Whether the process was already at work before the oldest member was born, so that earlier
    /// members came and have left. If it only sat through idle collections, a young cohort may be a
    /// leak that began with the first request.
    fn followed_work(&self) -> bool {
        let (history, cohort) = (self.history, self.cohort);
        // The line is known to have run, and nothing from boot is left. A line may run once at boot
        // and keep nothing, so a run during boot shows a loss only along with signs of eviction.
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

    /// Whether the oldest member was born when its line first ran, give or take a generation.
    fn began_with_its_line(&self) -> bool {
        self.cohort.first_call.is_some_and(|call| call.abs_diff(self.first) <= 1)
    }

    /// Whether the wait from `generation` to the oldest member is no longer than a few of the usual
    /// gaps between members, or than a long pause.
    fn began_soon_after(&self, generation: u32) -> bool {
        let usual_gap = self.span / self.births.len() as f64;
        let patience = (TOLERATED_GAPS * usual_gap).max(LONG_PAUSE * self.span).min(self.span);
        self.wait_since(generation) <= patience
    }

    /// The clearest sign that members are taken out of the collection, if there is any.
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

    /// Whether the holder is a single Hash whose table shows that fewer than `entries` were
    /// deleted.
    ///
    /// A Hash uses up its rows in order, and a deleted entry leaves its row empty until the table
    /// is full and is rebuilt. So since it was last rebuilt, a Hash has lost no more entries than
    /// it has empty rows.
    fn cannot_have_lost(&self, entries: f64) -> bool {
        self.holder.collections == 1
            && self.holder.marks.rows.is_some_and(|(_, spare)| entries > spare as f64)
    }

    /// Whether the collection keeps its members in the order in which they were added.
    fn is_ordered(&self) -> bool {
        matches!(self.holder.structure, Structure::Array | Structure::Hash)
    }
}

/// Whether each of `parts` has at least `enough` births, and at least `share` of the biggest
/// part's.
fn is_level(parts: &[f64], enough: f64, share: f64) -> bool {
    let most = parts.iter().copied().fold(0.0, f64::max);
    parts.iter().all(|&births| births >= enough.max(share * most))
}

#[cfg(test)]
mod tests;
