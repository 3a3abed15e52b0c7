//! Runs the `rules` on each holder, combines what they say into one finding, and decides whether
//! that finding counts towards the verdict. The laws that it follows are listed in `verdict.rs`.

use rayon::prelude::*;

use super::facts::{Facts, HolderFacts, SeriesFacts, Weight};
use super::rules::clock::{self, Clock};
use super::rules::finding::{Bound, Finding, Growth, Outlook, Uncertainty};
use super::rules::{ages, coverage, exemptions, in_place, limit, loading, sizes};
use crate::analysis::thresholds::{
    ENOUGH_ENTRIES, FEW_ENTRIES_WEIGHT, MAIN_SHARE, MOSTLY_KEPT, WEAK_EVIDENCE_WEIGHT,
};
use crate::util::order::Ordered;
use crate::util::units::ratio;

/// What the rules come to for one holder.
#[derive(Clone, Debug, Default)]
pub struct HolderJudgement {
    pub by_rule: RuleFindings,
    /// The combined finding. `None` if no rule applies.
    pub finding: Option<Finding>,
    /// The cohorts that the finding is about, as indexes into [`HolderFacts::cohorts`]. If there
    /// are none, it is about what the holder gained between the dumps, or else about its own
    /// contents.
    pub cohorts: Vec<usize>,
    /// The size of what the finding is about.
    pub weight: Weight,
    pub standing: Standing,
}

/// What each rule says of one holder. A field is `None` where its rule does not apply.
#[derive(Clone, Copy, Debug, Default)]
pub struct RuleFindings {
    pub limit: Option<Finding>,
    pub sizes: Option<Finding>,
    pub loading: Option<Finding>,
    pub ages: Option<Finding>,
    pub in_place: Option<Finding>,
    pub known: Option<Finding>,
    pub running_work: Option<Finding>,
}

impl RuleFindings {
    /// The findings with the names that `--explain` prints.
    pub fn by_name(self) -> [(&'static str, Option<Finding>); 7] {
        let Self { limit, sizes, loading, ages, in_place, known, running_work } = self;
        [
            ("limit", limit),
            ("sizes", sizes),
            ("loading", loading),
            ("ages", ages),
            ("in place", in_place),
            ("known", known),
            ("running work", running_work),
        ]
    }
}

/// Whether a holder's finding counts towards the verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    Counts,
    /// The finding is about too few bytes, or there is no finding.
    #[default]
    TooSmall,
    /// The holder is inside the members of the holder with this index, whose finding is at least as
    /// bad. Only that outer holder is reported.
    Within(usize),
}

impl HolderJudgement {
    /// Whether the holder's growth is subtracted when the heap is searched for unexplained growth.
    /// A holder that grows but is too small to report is not, so that many small leaks still add
    /// up.
    pub fn explains_growth(&self) -> bool {
        let is_bounded = matches!(self.finding, Some(Finding::Bounded(_)));
        self.standing == Standing::Counts || (self.standing == Standing::TooSmall && is_bounded)
    }

    /// Whether the finding counts and is about the members of `cohort`. `None` stands for the
    /// members that were gained between the dumps.
    fn covers(&self, cohort: Option<usize>) -> bool {
        let is_about_gain = self.cohorts.is_empty() || self.finding == self.by_rule.sizes;
        self.standing == Standing::Counts
            && cohort.map_or(is_about_gain, |it| self.cohorts.contains(&it))
    }
}

/// Judges each of [`Facts::holders`], in that order.
pub fn judge_all(facts: &Facts, min_bytes: u64) -> Vec<HolderJudgement> {
    let clocks = facts.history.as_ref().map(|history| Clock::for_ages(facts, history));
    let judge = HolderJudge { facts, clocks, has_series: coverage::has_series(facts), min_bytes };
    // Ages can be judged in parallel. The rest cannot, since it depends on the outer holders.
    let by_ages: Vec<_> = facts.holders.par_iter().map(|it| judge.by_ages(it)).collect();
    let mut judgements = Vec::new();
    for (holder, by_ages) in facts.holders.iter().zip(by_ages) {
        judgements.push(judge.judge(holder, by_ages, &judgements));
    }
    judgements
}

/// A finding by the members' ages, and the indexes of the cohorts that it is about.
type CohortsFinding = (Finding, Vec<usize>);

/// What is needed to judge any holder of one process.
struct HolderJudge<'a> {
    facts: &'a Facts,
    /// The result of [`Clock::for_ages`]. `None` without tracing.
    clocks: Option<(Clock, Option<Clock>)>,
    /// Whether there are several dumps with work between them.
    has_series: bool,
    min_bytes: u64,
}

impl HolderJudge<'_> {
    /// `before` has the judgements of the earlier holders, among them all that this one is within.
    fn judge(
        &self,
        holder: &HolderFacts,
        by_ages: Option<CohortsFinding>,
        before: &[HolderJudgement],
    ) -> HolderJudgement {
        let outer = worst_outer_finding(holder, before);
        // A collection inside the entries of an LRU cache is evicted with its entry, so its growth
        // does not last. That is not assumed if the dumps show that it, or its members, stay.
        let is_replaced = matches!(outer, Some((_, Finding::Bounded(Bound::Churning))))
            && !holder.series.as_ref().is_some_and(|it| it.is_same || keeps_its_members(it));
        let by_ages = by_ages.filter(|(it, _)| {
            !is_replaced
                || it.outlook() != Outlook::Undecided
                || *it == Finding::CannotTell(Uncertainty::ClocksDisagree)
        });
        let (ages, cohorts) = by_ages.unzip();
        let by_rule = self.apply_rules(holder, ages, is_replaced);
        let Some(finding) = self.combine(holder, by_rule) else {
            return HolderJudgement::default();
        };
        let cohorts = cohorts.filter(|_| Some(finding) != by_rule.in_place).unwrap_or_default();
        let finding = self.apply_exemptions(holder, by_rule, finding);
        let (weight, entries) = weigh(holder, &cohorts);
        let (finding, is_heavy) = match self.by_weight(finding, weight, entries) {
            (Finding::Grows(_), false) if self.is_much_of_heap(holder) => {
                (Finding::CannotTell(Uncertainty::FewEntries { count: entries }), true)
            }
            weighed => weighed,
        };
        let standing = match outer {
            Some((index, outer)) if finding.outlook() <= outer.outlook() => Standing::Within(index),
            _ if is_heavy => Standing::Counts,
            _ => Standing::TooSmall,
        };
        HolderJudgement { by_rule, finding: Some(finding), cohorts, weight, standing }
    }

    /// Asks every rule but that of the `ages`, which has already run. The size of a holder that
    /// `is_replaced` along with its owner is not judged.
    fn apply_rules(
        &self,
        holder: &HolderFacts,
        ages: Option<Finding>,
        is_replaced: bool,
    ) -> RuleFindings {
        let sizes = sizes::judge(self.facts, holder).filter(|_| !is_replaced);
        // A series measures whether a String grows, so only a single dump needs `in_place`.
        let history = self.facts.history.as_ref().filter(|_| !self.has_series && !is_replaced);
        RuleFindings {
            limit: limit::judge(holder),
            sizes,
            loading: sizes.and_then(|_| loading::judge(self.facts, holder)),
            ages,
            in_place: history.and_then(|history| in_place::judge(history, holder)),
            known: exemptions::of_known(holder),
            running_work: exemptions::of_running_work(self.facts, holder),
        }
    }

    /// Makes one finding of several, by the first two laws. A stated limit and code loading outrank
    /// measured growth, because they explain that growth and do not deny it.
    fn combine(&self, holder: &HolderFacts, by_rule: RuleFindings) -> Option<Finding> {
        let Some(measured) = by_rule.sizes else {
            let inferred = by_rule.in_place.into_iter().chain(by_rule.ages);
            let worst = inferred.max_by_key(|it| it.outlook());
            return worst.map(|worst| by_rule.limit.unwrap_or(worst));
        };
        let explained = by_rule.limit.or(explained_by_loading(by_rule, measured));
        explained.or(Some(self.reconcile(holder, measured, by_rule.ages)))
    }

    /// Decides between what was `measured` from dump to dump and what the members' `ages` suggest.
    fn reconcile(&self, holder: &HolderFacts, measured: Finding, ages: Option<Finding>) -> Finding {
        use Finding::{Bounded, CannotTell, Grows};
        use Uncertainty::{Conflict, OneStep, Replaced, Slowing, TookOver, TwoDumps};
        let is_new = holder.series.as_ref().is_some_and(|series| series.is_new);
        let is_work_known = clock::work_between(self.facts).is_some();
        match (measured, ages) {
            // Two dumps cannot tell a leak from a cache that is filling, and the ages suggest a
            // cache.
            (Grows(Growth::BetweenTwoDumps), Some(Bounded(_))) => CannotTell(TwoDumps),
            // Its members are old and the heap did not grow, so they may have moved here from
            // another holder.
            (Grows(_), Some(Bounded(Bound::NotGrowing))) if !self.heap_grew_with(holder) => {
                CannotTell(TookOver)
            }
            // Both agree. The report prints the sizes anyway, so the ages add more.
            (Grows(_), Some(ages @ Grows(_))) => ages,
            (Grows(_), _) | (Bounded(Bound::Churning), _) => measured,
            (Bounded(_), Some(Grows(_))) => CannotTell(Conflict),
            // Slowing counts as measured only if the work between the dumps is known. Otherwise the
            // last interval may just have been shorter, and the ages decide below.
            (CannotTell(Slowing { .. }), _) if is_work_known => measured,
            (CannotTell(Replaced), _) => measured,
            (CannotTell(OneStep), _) if is_new && is_younger_than_members(holder) => {
                Bounded(Bound::BuiltAtOnce)
            }
            // One long job spreads births over many generations as a leak does, but then it ends.
            (CannotTell(OneStep), Some(Grows(_))) if !self.still_gains(holder) => measured,
            (CannotTell(_), Some(ages @ Grows(_))) => ages,
            // One step is not growth from dump to dump, so the ages may say how it came about.
            (CannotTell(OneStep), Some(ages @ Bounded(bound)))
                if is_new || !matches!(bound, Bound::Recent | Bound::Churning) =>
            {
                ages
            }
            (CannotTell(OneStep), None) if is_new && gained_all_at_once(holder) => {
                Bounded(Bound::BuiltAtOnce)
            }
            _ => measured,
        }
    }

    /// Applies the sixth law: replaces a finding that is not yet bounded with the mildest exemption
    /// that fits the holder, if any does.
    fn apply_exemptions(
        &self,
        holder: &HolderFacts,
        by_rule: RuleFindings,
        finding: Finding,
    ) -> Finding {
        let warm_up = exemptions::of_warm_up(self.facts, holder, finding, self.min_bytes);
        let milder = [by_rule.known, by_rule.running_work, warm_up].into_iter().flatten();
        let mildest = milder.min_by_key(|it| it.outlook());
        mildest.filter(|_| finding.outlook() > Outlook::Bounded).unwrap_or(finding)
    }

    /// Whether the holder would be a main part of the heap if all its entries weighed as much as
    /// the new ones. This keeps an old, slow leak from being dismissed: it gains little between the
    /// dumps, but has much from before the first.
    fn is_much_of_heap(&self, holder: &HolderFacts) -> bool {
        let Some((series, dump)) = holder.series.as_ref().zip(self.facts.dumps.last()) else {
            return false;
        };
        let entries = series.sizes.last().map_or(0.0, |&it| it as f64);
        ratio(series.gained.bytes, series.gain()) * entries >= MAIN_SHARE * dump.live_bytes as f64
    }

    /// Whether the number of live objects rose in the last interval in which the holder grew.
    fn heap_grew_with(&self, holder: &HolderFacts) -> bool {
        let sizes = holder.series.as_ref().map_or(&[][..], |series| &series.sizes);
        let (last, dumps) = (sizes.windows(2).rposition(|it| it[0] < it[1]), &self.facts.dumps);
        last.is_some_and(|at| dumps[at].live_objects < dumps[at + 1].live_objects)
    }

    /// Whether the holder has a member from the last generation that is judged, or a later one.
    fn still_gains(&self, holder: &HolderFacts) -> bool {
        let end = self.facts.history.as_ref().map(|history| history.end);
        holder.cohorts.iter().any(|cohort| cohort.births.last() >= end)
    }

    /// Judges each cohort by its ages, and picks the finding that speaks for the holder.
    ///
    /// That is the worst finding whose cohorts reach `min_bytes` together, and otherwise the
    /// finding of the cohort with most members. So a stray cohort that is too small to report does
    /// not hide what is said of the rest.
    fn by_ages(&self, holder: &HolderFacts) -> Option<CohortsFinding> {
        let (history, clocks) = self.facts.history.as_ref().zip(self.clocks.as_ref())?;
        let live = self.facts.dumps.last()?.live_objects;
        let mut judged = Vec::new();
        for (index, cohort) in holder.cohorts.iter().enumerate() {
            judged.extend(ages::judge(history, live, clocks, holder, cohort).map(|it| (index, it)));
        }
        judged.order_by_key(|&(index, _)| std::cmp::Reverse(holder.cohorts[index].births.total()));
        let of_largest = judged.first()?.1;
        let heavy = [Outlook::Leak, Outlook::Undecided]
            .into_iter()
            .filter_map(|outlook| cohorts_with(&judged, |it| it.outlook() == outlook))
            .find(|(_, cohorts)| weigh(holder, cohorts).0.bytes >= self.min_bytes);
        let (finding, cohorts) = heavy.or_else(|| cohorts_with(&judged, |it| it == of_largest))?;
        // Unless they show a leak, those cohorts speak for the holder only if they have at least a
        // quarter as many members as it gained entries.
        let dated: u64 = cohorts.iter().map(|&index| holder.cohorts[index].births.total()).sum();
        let gain = holder.series.as_ref().map_or(0, |series| series.gain());
        let is_heavy_leak =
            finding.outlook() == Outlook::Leak && weigh(holder, &cohorts).0.bytes >= self.min_bytes;
        (is_heavy_leak || 4 * dated >= gain).then_some((finding, cohorts))
    }

    /// Returns the finding, made milder if it rests on a few light entries, and whether it is heavy
    /// enough to count. The weaker the evidence, the more bytes it needs.
    fn by_weight(&self, finding: Finding, weight: Weight, entries: u64) -> (Finding, bool) {
        use Uncertainty::{FewEntries, OneStep, Paused, RunningWork, WarmUp};
        let are_few = entries > 0 && (entries as f64) < ENOUGH_ENTRIES;
        let has_long_series = self.facts.dumps.len() > 2 && self.has_series;
        let (finding, needed) = match finding {
            Finding::Bounded(_) => (finding, 1),
            Finding::Grows(Growth::ByAges(..) | Growth::BetweenTwoDumps)
                if are_few && !has_long_series && !self.reaches(weight, FEW_ENTRIES_WEIGHT) =>
            {
                (Finding::CannotTell(FewEntries { count: entries }), WEAK_EVIDENCE_WEIGHT)
            }
            Finding::CannotTell(OneStep | Paused | WarmUp | RunningWork) => {
                (finding, WEAK_EVIDENCE_WEIGHT)
            }
            _ => (finding, if are_few { WEAK_EVIDENCE_WEIGHT } else { 1 }),
        };
        (finding, self.reaches(weight, needed))
    }

    /// Whether `weight` has at least `times` as many bytes as `min_bytes`.
    fn reaches(&self, weight: Weight, times: u64) -> bool {
        weight.bytes >= self.min_bytes.saturating_mul(times)
    }
}

/// Of the outer holders whose findings cover this holder, the index and finding of the worst.
fn worst_outer_finding(
    holder: &HolderFacts,
    before: &[HolderJudgement],
) -> Option<(usize, Finding)> {
    let covering = holder.within.iter().filter(|&&(index, cohort)| before[index].covers(cohort));
    covering
        .filter_map(|&(index, _)| Some((index, before[index].finding?)))
        .max_by_key(|(_, it)| it.outlook())
}

/// The finding to use in place of the `measured` one, if code loading explains the growth or may do
/// so.
fn explained_by_loading(by_rule: RuleFindings, measured: Finding) -> Option<Finding> {
    use Finding::{Bounded, CannotTell, Grows};
    match (by_rule.loading, measured) {
        _ if matches!(by_rule.ages, Some(Grows(_))) => None,
        // A mere likeness to code loading must not cast doubt on a holder that is already cleared.
        (Some(CannotTell(_)), Bounded(_)) => None,
        // Growth that matches the new classes, and also came at once or has stopped, is loading.
        (Some(CannotTell(_)), CannotTell(Uncertainty::OneStep | Uncertainty::Paused)) => {
            Some(Bounded(Bound::CodeLoading))
        }
        (loading, _) => loading.or(by_rule.ages.filter(|&it| it == Bounded(Bound::CodeLoading))),
    }
}

/// The `judged` cohorts whose findings are wanted, with the finding of the first of them.
fn cohorts_with(
    judged: &[(usize, Finding)],
    is_wanted: impl Fn(Finding) -> bool,
) -> Option<CohortsFinding> {
    let wanted = judged.iter().filter(|(_, finding)| is_wanted(*finding));
    Some((wanted.clone().next()?.1, wanted.map(|&(index, _)| index).collect()))
}

/// Whether the holder still has nearly all the sampled members of each earlier dump, and at least
/// two dumps have such a sample.
fn keeps_its_members(series: &SeriesFacts) -> bool {
    let mut known = series.kept.iter().flatten();
    known.clone().count() >= 2 && known.all(|&share| share >= MOSTLY_KEPT)
}

/// Whether the collection was created after its members, as the result of `rows.map` is.
///
/// That suggests that it was built once. A list that grows by `@all += [item]` is young too, so
/// callers also check that no earlier dump had this holder.
fn is_younger_than_members(holder: &HolderFacts) -> bool {
    let Some(cohort) = holder.cohorts.first() else { return false };
    holder.collections == 1
        && cohort.holder_born >= cohort.births.last()
        && cohort.births.0.len() > 2
}

/// Whether all that the holder gained was born in one generation, or in two in a row.
fn gained_all_at_once(holder: &HolderFacts) -> bool {
    let births = holder.series.as_ref().map(|series| &series.births);
    births.and_then(|it| it.first().zip(it.last())).is_some_and(|(first, last)| last - first <= 1)
}

/// The size and the number of entries that a finding about `cohorts` covers. Without cohorts, that
/// is what the holder gained between the dumps, or else its own contents.
fn weigh(holder: &HolderFacts, cohorts: &[usize]) -> (Weight, u64) {
    let gain = holder.series.as_ref().map_or(0, |series| series.gain());
    if cohorts.is_empty() {
        let in_place = holder.contents.map(|it| Weight { objects: 1, bytes: it.bytes });
        let gained = holder.series.as_ref().filter(|_| gain > 0).map(|series| series.gained);
        return (gained.or(in_place).unwrap_or_default(), gain);
    }
    let (mut weight, mut members) = (Weight::default(), 0);
    for cohort in cohorts.iter().map(|&index| &holder.cohorts[index]) {
        weight.objects += cohort.weight.objects;
        weight.bytes += cohort.weight.bytes;
        members += cohort.births.total();
    }
    (weight, members.max(gain))
}

#[cfg(test)]
mod tests;
