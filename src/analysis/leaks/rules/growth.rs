//! Judges a holder by its measured size in several dumps, and by its members' ages where known.

use super::ages::ENOUGH_BIRTHS;
use super::outlook::{Bound, Judgement, Outlook};
use crate::analysis::leaks::measure::births::Births;
use crate::analysis::leaks::measure::families::{Extent, Family};
use crate::analysis::leaks::measure::holding::{Holding, MIN_MEMBERS, Member, Structure};
use crate::analysis::leaks::measure::scene::Scene;
use crate::analysis::leaks::measure::snapshot::{
    HolderState, Snapshot, is_followed_by_address, measure,
};
use crate::heap::ObjectId;
use crate::util::units;

/// Bounds on late growth over early growth. With three even dumps, a memo table at `LEVELLED` is
/// over nine tenths full.
const LEVELLED: f64 = 0.4;
const STEADY: f64 = 0.6;
/// Holders whose mean length grows by less than this are multiplying, not growing.
const OWN_GROWTH: f64 = 1.1;

/// One family in each dump, oldest first.
#[derive(Clone, Debug)]
pub struct Growth {
    pub extents: Vec<Extent>,
    pub is_text: bool,
    /// Whether a member that an earlier dump had first has gone.
    lost_its_first: bool,
    /// The classes and modules among its members, if it is a namespace other than `Object`.
    modules: u64,
}

impl Growth {
    /// Quick, and too generous where a path has changed.
    pub fn is_possible(family: &Family<'_>, earlier: &[Snapshot]) -> bool {
        let slots =
            |snapshot: &Snapshot| snapshot.families.get(&family.identity).map_or(0, |it| it.slots);
        let least = earlier.iter().map(slots).min();
        least.is_some_and(|least| measure(family).slots >= least + MIN_MEMBERS)
            && (family.longest >= MIN_MEMBERS || family.is_chain())
    }

    /// `None` if the holders were there earlier but cannot be found, as after compaction.
    pub fn of(
        scene: &Scene<'_>,
        holding: &Holding<'_>,
        members: &[Member],
        earlier: &[Snapshot],
    ) -> Option<Self> {
        let (heap, family) = (scene.heap, &scene.families.all[holding.family]);
        let is_text = holding.structure == Structure::Text;
        let born = heap.generation(holding.biggest(scene));
        let (mut extents, mut lost_its_first) = (Vec::new(), false);
        for snapshot in earlier {
            let then = snapshot.identity.generation();
            let find = |&object: &ObjectId| {
                snapshot.holders.get(&heap.address(object)).filter(|state| {
                    (state.record_type, state.generation)
                        == (heap.record_type(object), heap.generation(object))
                })
            };
            let states: Option<Vec<&HolderState>> = (is_followed_by_address(family)
                && !holding.is_its_members())
            .then(|| holding.objects.iter().map(find).collect())
            .flatten();
            let by_path = snapshot.families.get(&family.identity).copied();
            let was_there = then.is_some() && born < then;
            extents.push(match (&states, by_path) {
                (Some(states), _) => Extent {
                    objects: states.len() as u64,
                    slots: states.iter().map(|state| state.extent.slots).sum(),
                    bytes: states.iter().map(|state| state.extent.bytes).sum(),
                },
                // Another String in the same place is a new value, not the old one grown.
                (None, Some(extent)) if !is_text || was_there => extent,
                (None, None) if was_there && born.is_none() => return None,
                (None, _) => Extent::default(),
            });
            if let Some([HolderState { first_member: Some(first), .. }]) = states.as_deref() {
                lost_its_first |=
                    !members.iter().any(|member| heap.address(member.object) == *first);
            }
        }
        extents.push(measure(family));
        let name = |object: ObjectId| scene.graph.constant_name(object);
        let is_namespace = name(holding.objects[0]).is_some_and(|name| name != "Object");
        let modules = members.iter().filter(|it| is_namespace && name(it.object).is_some()).count();
        Some(Self { extents, is_text, lost_its_first, modules: modules as u64 })
    }

    pub fn gained_slots(&self) -> u64 {
        self.last().slots.saturating_sub(self.extents[0].slots)
    }

    pub fn gained_bytes(&self) -> u64 {
        self.last().bytes.saturating_sub(self.extents[0].bytes)
    }

    pub fn last(&self) -> Extent {
        self.extents[self.extents.len() - 1]
    }

    /// `by_age` is what the ages say, with the births that say it. `moments` has each dump's place
    /// in time.
    pub fn judge(
        &self,
        by_age: Option<(Judgement, &Births)>,
        series: &[Snapshot],
        moments: &[f64],
    ) -> Option<Judgement> {
        let end = self.extents.len() - 1;
        // The first of many dumps are often of a process that is still warming up.
        let start = end / 4;
        let off_centre =
            |&index: &usize| (2.0 * moments[index] - moments[start] - moments[end]).abs() as u64;
        let middle = (start + 1..end).min_by_key(off_centre).unwrap_or(start);
        let rate = |from: usize, to: usize| {
            (self.extents[to].slots as f64 - self.extents[from].slots as f64)
                / (moments[to] - moments[from])
        };
        let late = rate(middle, end);
        let pace = (middle > start).then(|| late / rate(start, middle).max(f64::MIN_POSITIVE));
        let grew_throughout = self.extents[middle].slots > self.extents[start].slots;
        let born_before = |births: &Births, dump: usize| {
            births.before(series[dump].identity.generation().unwrap_or(0)) as f64
        };
        // Had nothing left, the members would date from each interval as the growth does.
        let has_lost_old = |births: &Births| {
            let early = born_before(births, middle) - born_before(births, start);
            let all = births.len() as f64 - born_before(births, start);
            let gained =
                |to: usize| self.extents[to].slots as f64 - self.extents[start].slots as f64;
            2.0 * early / all < gained(middle) / gained(end)
                || (self.extents[middle].slots > 0 && born_before(births, middle) == 0.0)
        };
        // Without late arrivals an even size is no churn: the process may have been idle.
        let has_late_births = |births: &Births| {
            let then = series[middle].identity.generation().unwrap_or(0);
            births.before(then.saturating_add(1)) < births.len()
        };
        let mut judgement = match (by_age, pace) {
            (Some((ages, _)), _)
                if matches!(ages.outlook, Outlook::Bounded(Bound::CodeLoading | Bound::Capped)) =>
            {
                ages
            }
            (Some((ages, births)), _)
                if late <= 0.0 && ages.outlook >= Outlook::Undecided && has_late_births(births) =>
            {
                Judgement::bounded(Bound::Churning)
            }
            (Some((ages, _)), _) if late <= 0.0 || ages.outlook == Outlook::Leak => ages,
            (None, _) if late <= 0.0 => Judgement::bounded(Bound::NotGrowing),
            (Some((ages, _)), _) if ages.outlook == Outlook::Bounded(Bound::NotGrowing) => ages,
            (Some((_, births)), _) if has_lost_old(births) => Judgement::bounded(Bound::Churning),
            (None, _) if !self.is_own() => return None,
            // With tracing, ages would have shown anything more than that.
            (None, _)
                if self.is_like_code_loading(series)
                    && series[end].identity.generation().is_some() =>
            {
                Judgement::bounded(Bound::CodeLoading)
            }
            (_, Some(pace)) if pace <= LEVELLED => Judgement::bounded(Bound::LevellingOff),
            (Some((ages, _)), Some(pace)) if pace < STEADY || !grew_throughout => ages,
            (Some((ages, _)), None) => ages,
            (None, Some(pace)) if pace < STEADY => Judgement::undecided(format!(
                "growth is slowing, to {:.0}% of its earlier pace: a cache that is still filling looks like this",
                100.0 * pace
            )),
            (None, Some(_)) if !grew_throughout => {
                Judgement::undecided("it grew only between the later dumps")
            }
            (Some((ages, _)), _) if self.is_slight(start) && ages.outlook != Outlook::Undecided => {
                ages
            }
            (None, _) if self.lost_its_first => Judgement::undecided(
                "it is longer each time, but its first entry has gone; it may be a queue or a batch",
            ),
            (None, _) if self.is_like_code_loading(series) => Judgement::undecided(
                "it grew about as much as the number of classes, so code loading may explain it",
            ),
            (_, Some(_)) => Judgement::leak("it grows from dump to dump without slowing down"),
            (None, None) => Judgement::leak(
                "it grew between the two dumps; a third would rule out a cache that is still filling",
            ),
        };
        if judgement.outlook >= Outlook::Undecided {
            judgement.evidence.insert(0, self.in_words());
        }
        Some(judgement)
    }

    /// As opposed to growing only in number, along with whatever holds the holders.
    fn is_own(&self) -> bool {
        let mean = |extent: &Extent| extent.slots as f64 / extent.objects.max(1) as f64;
        let (earlier, last) = (&self.extents[..self.extents.len() - 1], self.last());
        earlier.iter().find(|extent| extent.objects > 0).is_some_and(|first| {
            last.objects <= first.objects || mean(&last) >= OWN_GROWTH * mean(first)
        })
    }

    /// Whether a size that merely wavers could have moved as much.
    fn is_slight(&self, start: usize) -> bool {
        let (first, last) = (self.extents[start].slots as f64, self.last().slots as f64);
        last - first < ENOUGH_BIRTHS.max(0.25 * last)
    }

    fn is_like_code_loading(&self, series: &[Snapshot]) -> bool {
        let classes =
            series[series.len() - 1].named_modules.saturating_sub(series[0].named_modules);
        // Loaded code spreads over namespaces; hundreds of classes in just one are generated.
        let own = self.modules as f64 * units::ratio(self.gained_slots(), self.last().slots);
        let is_generated = classes >= 100 && own >= 0.8 * classes as f64;
        !self.is_text && !is_generated && self.gained_slots() <= 3 * classes
    }

    /// `1,250 → 2,500 → 3,750 entries`
    fn in_words(&self) -> String {
        const MOST: usize = 6;
        let spell = if self.is_text { units::bytes } else { units::count };
        let mut sizes: Vec<String> =
            self.extents.iter().map(|extent| spell(extent.slots)).collect();
        if sizes.len() > MOST {
            sizes.splice(MOST / 2..sizes.len() - MOST / 2, ["…".to_owned()]);
        }
        format!(
            "the dumps have {}{}",
            sizes.join(" → "),
            if self.is_text { "" } else { " entries" }
        )
    }
}

/// Each dump's place in time, which a recording gives as work done. Other dumps are taken to be evenly
/// spaced, since generations get longer as a heap grows, unless theirs are too uneven for that.
pub fn moments(series: &[Snapshot]) -> Vec<f64> {
    const UNEVEN: f64 = 3.0;
    let work: Option<Vec<f64>> =
        series.iter().map(|snapshot| snapshot.work.map(|it| it as f64)).collect();
    if let Some(work) = work.filter(|work| work.is_sorted_by(|a, b| a < b)) {
        return work;
    }
    let generations: Option<Vec<f64>> =
        series.iter().map(|snapshot| snapshot.identity.generation().map(f64::from)).collect();
    let is_uneven = |generations: &Vec<f64>| {
        let gaps = || generations.windows(2).map(|pair| pair[1] - pair[0]);
        let least = gaps().fold(f64::MAX, f64::min);
        least > 0.0 && gaps().any(|gap| gap > UNEVEN * least)
    };
    generations.filter(is_uneven).unwrap_or_else(|| (0..series.len()).map(|at| at as f64).collect())
}
