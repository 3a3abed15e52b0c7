//! Goes through the families from the roots down, and judges each that took in members or grew.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::measure::births::Births;
use super::measure::cohort::Cohort;
use super::measure::families::Families;
use super::measure::holding::{self, Holding, MIN_MEMBERS, Member, Structure};
use super::measure::scene::Scene;
use super::measure::snapshot::Snapshot;
use super::measure::timeline::Timeline;
use super::rules::ages::{Ages, ENOUGH_BIRTHS};
use super::rules::growth::{self, Growth};
use super::rules::in_place;
use super::rules::outlook::{Bound, Judgement, Outlook};
use crate::graph::Graph;
use crate::heap::{ObjectId, Tally};
use crate::util::units::ratio;

/// A handful of members can line up by chance, so they must weigh this many times `min_bytes` to
/// be a leak, and this many to be mentioned.
const FEW_MEMBERS_WEIGHT: [u64; 2] = [25, 10];

pub struct Finding<'a> {
    pub holding: Holding<'a>,
    /// Those of the holding's objects that have `members`, the one with most first. Never empty.
    pub holders: Vec<ObjectId>,
    pub judgement: Judgement,
    /// The members that the judgement is about, sorted.
    pub members: Vec<ObjectId>,
    /// Those members with all they retain, and their share of the holders.
    pub size: Tally,
    pub growth: Option<Growth>,
}

/// The families that are worth judging.
pub fn candidates<'a>(
    graph: &Graph,
    families: &Families<'a>,
    timeline: Option<&Timeline>,
    earlier: &[Snapshot],
) -> Vec<Holding<'a>> {
    let arrivals = timeline.map(|timeline| holding::arrivals(graph, families, timeline.boot_end));
    let is_wanted = families.all.iter().enumerate().map(|(id, family)| {
        arrivals.as_ref().is_some_and(|arrivals| arrivals[id] >= MIN_MEMBERS)
            || Growth::is_possible(family, earlier)
            || (earlier.is_empty() && in_place::is_possible(family))
    });
    Holding::gather(graph, families, &Vec::from_iter(is_wanted))
}

/// `series` ends with the scene's own snapshot, or is empty.
pub fn findings<'a>(
    scene: &Scene<'a>,
    mut holdings: Vec<Holding<'a>>,
    series: &[Snapshot],
    min_bytes: u64,
) -> Vec<Finding<'a>> {
    let families = &scene.families.all;
    let search = Search { scene, series, moments: growth::moments(series), min_bytes };
    holdings.sort_by_key(|holding| Reverse((families[holding.family].depth, holding.family)));
    // For each family of members, the worst that is said of their holders.
    let mut said: Vec<Option<Outlook>> = vec![None; families.len()];
    let mut findings = Vec::new();
    while let Some(depth) = holdings.last().map(|holding| families[holding.family].depth) {
        let level =
            holdings.split_off(holdings.partition_point(|it| families[it.family].depth > depth));
        let judge = |holding: Holding<'a>| {
            let above = std::iter::successors(Some(holding.family), |&id| families[id].parent);
            let cover = above.filter_map(|id| said[id]).max();
            if cover == Some(Outlook::Leak) {
                return None;
            }
            let members = holding.members(scene);
            let finding = search.judge(holding, &members, cover)?;
            let outlook = finding.judgement.outlook;
            cover
                .is_none_or(|cover| outlook > cover && outlook >= Outlook::Undecided)
                .then_some(finding)
        };
        let found: Vec<Finding<'a>> = level.into_par_iter().rev().filter_map(judge).collect();
        for finding in &found {
            for id in finding.members.iter().filter_map(|&member| scene.families.of_object(member))
            {
                said[id] = said[id].max(Some(finding.judgement.outlook));
            }
        }
        findings.extend(found);
    }
    findings
}

struct Case {
    judgement: Judgement,
    members: Vec<ObjectId>,
    size: Tally,
}

struct Search<'a, 'b> {
    scene: &'b Scene<'a>,
    series: &'b [Snapshot],
    moments: Vec<f64>,
    min_bytes: u64,
}

impl<'a> Search<'a, '_> {
    /// `cover` is what is said of the holding's own holder.
    fn judge(
        &self,
        holding: Holding<'a>,
        all: &[Member],
        cover: Option<Outlook>,
    ) -> Option<Finding<'a>> {
        let by_age = self.by_age(&holding, all);
        // Holders that are themselves replaced take their growth with them.
        let is_replaced = cover == Some(Outlook::Bounded(Bound::Churning));
        let growth = (self.series.split_last().filter(|_| !is_replaced))
            .and_then(|(_, earlier)| Growth::of(self.scene, &holding, all, earlier));
        let Case { mut judgement, members, size } = match &growth {
            Some(growth) => self.by_growth(&holding, all, growth, by_age)?,
            None if self.series.is_empty() && !is_replaced => {
                self.or_in_place(&holding, all, by_age)?
            }
            None => by_age?,
        };
        let gained = growth.as_ref().map_or(0, Growth::gained_slots);
        let count = (members.len() as u64).max(gained);
        if count > 0 && (count as f64) < ENOUGH_BIRTHS && judgement.outlook >= Outlook::Undecided {
            let [for_leak, for_mention] =
                FEW_MEMBERS_WEIGHT.map(|it| self.min_bytes.saturating_mul(it));
            if size.bytes < for_mention {
                return None;
            } else if size.bytes < for_leak {
                judgement = Judgement::undecided(format!(
                    "it gained only {count} entries, too few to show a trend"
                ));
            }
        }
        let is_shown = size.bytes >= self.min_bytes
            || judgement.outlook == Outlook::Bounded(Bound::CodeLoading);
        is_shown.then(|| {
            let holders = holding.holders_of(self.scene, &members, all);
            Finding { holding, holders, judgement, members, size, growth }
        })
    }

    fn or_in_place(
        &self,
        holding: &Holding<'_>,
        all: &[Member],
        by_age: Option<Case>,
    ) -> Option<Case> {
        let is_open =
            by_age.as_ref().is_none_or(|case| case.judgement.outlook < Outlook::Undecided);
        let in_place = is_open.then(|| in_place::judge(self.scene, holding, all.len())).flatten();
        let case = |judgement| Case {
            judgement,
            members: Vec::new(),
            size: self.scene.retention.retained_together(holding.objects.iter().copied()),
        };
        in_place.map(case).or(by_age)
    }

    fn by_growth(
        &self,
        holding: &Holding<'_>,
        all: &[Member],
        growth: &Growth,
        by_age: Option<Case>,
    ) -> Option<Case> {
        // Ages speak for the holder only if they date a fair part of what it gained.
        let is_telling = |case: &Case| {
            case.judgement.outlook == Outlook::Leak
                || 4 * case.members.len() as u64 >= growth.gained_slots()
        };
        let (mut by_age, (members, size)) = match by_age.filter(is_telling) {
            Some(Case { judgement, members, size }) => (Some(judgement), (members, size)),
            None => (None, self.gained(holding, all, growth)),
        };
        let births = Births::of(self.scene.heap, &members);
        if by_age.is_none()
            && 4 * members.len() as u64 >= growth.gained_slots()
            && self.scene.timeline.is_some_and(|timeline| timeline.is_code_loading(&births))
        {
            by_age = Some(Judgement::bounded(Bound::CodeLoading));
        }
        let by_age = by_age.map(|judgement| (judgement, &births));
        Some(Case { judgement: growth.judge(by_age, self.series, &self.moments)?, members, size })
    }

    /// The worst that the ages say, and the members that they say it of.
    fn by_age(&self, holding: &Holding<'_>, all: &[Member]) -> Option<Case> {
        let (scene, timeline) = (self.scene, self.scene.timeline?);
        if holding.is_nested_data(scene) {
            return None;
        }
        let cohorts = Cohort::split(scene, timeline, holding, all);
        let mut judged: Vec<(Judgement, &Cohort)> = (cohorts.iter())
            .filter_map(|cohort| Some((Ages::judge(scene, timeline, holding, cohort)?, cohort)))
            .collect();
        judged.sort_by_key(|(_, cohort)| Reverse(cohort.members.len()));
        let members_with = |outlook: Outlook| {
            let alike = judged.iter().filter(|(judgement, _)| judgement.outlook == outlook);
            let mut members: Vec<ObjectId> =
                alike.flat_map(|(_, it)| &it.members).copied().collect();
            members.sort_unstable();
            members.dedup();
            members
        };
        // A stray cohort that is too small to report must not hide what is said of the rest.
        let case = |outlook: Outlook| {
            let (judgement, _) =
                judged.iter().find(|(judgement, _)| judgement.outlook == outlook)?;
            let members = members_with(outlook);
            Some(Case {
                judgement: judgement.clone(),
                size: self.weigh(holding, &members, all.len()),
                members,
            })
        };
        let mut growing = [Outlook::Leak, Outlook::Undecided].into_iter().filter_map(case);
        growing
            .find(|case| case.size.bytes >= self.min_bytes)
            .or_else(|| case(judged.first()?.0.outlook))
    }

    /// Without ages, the new members are taken to be the last ones.
    fn gained(
        &self,
        holding: &Holding<'_>,
        all: &[Member],
        growth: &Growth,
    ) -> (Vec<ObjectId>, Tally) {
        let (heap, retention) = (self.scene.heap, self.scene.retention);
        let share = ratio(growth.gained_slots(), growth.last().slots);
        let mut members: Vec<ObjectId> = match self.series[0].identity.generation() {
            then @ Some(_) => {
                all.iter().map(|it| it.object).filter(|&it| heap.generation(it) >= then).collect()
            }
            None => (all.chunk_by(|a, b| a.holder == b.holder))
                .flat_map(|own| &own[own.len() - (share * own.len() as f64) as usize..])
                .map(|member| member.object)
                .collect(),
        };
        let mut size = match holding.structure {
            // Links retain one another, and tables have no order: their members count as typical ones.
            Structure::Chain if self.scene.timeline.is_none() => {
                scaled(retention.retained_together(holding.objects.iter().copied()), share)
            }
            Structure::Table | Structure::Root(_) if self.scene.timeline.is_none() => {
                let count = members.len();
                members = all.iter().map(|member| member.object).collect();
                members.sort_by_key(|&member| retention.retained(member).bytes);
                members = members.split_off((all.len() - count) / 2);
                members.truncate(count);
                retention.retained_together(members.iter().copied())
            }
            _ => retention.retained_together(members.iter().copied()),
        };
        if !holding.is_its_members() {
            let own =
                if growth.is_text { growth.gained_slots() } else { 8 * growth.gained_slots() };
            size.bytes += growth.gained_bytes().max(own.min(growth.last().bytes));
        }
        members.sort_unstable();
        (members, size)
    }

    fn weigh(&self, holding: &Holding<'_>, members: &[ObjectId], all: usize) -> Tally {
        let retention = self.scene.retention;
        let share = ratio(members.len() as u64, all as u64);
        let mut size = retention.retained_together(members.iter().copied());
        if !holding.is_its_members() {
            size.bytes +=
                (share * self.scene.families.all[holding.family].extent.bytes as f64) as u64;
        }
        // What keys and values share is retained by neither, but by the collection.
        if share > 0.9 && matches!(holding.structure, Structure::Array | Structure::Hash) {
            let whole = retention.retained_together(holding.objects.iter().copied());
            if whole.bytes > size.bytes {
                size = if share > 0.99 { whole } else { scaled(whole, share) };
            }
        }
        size
    }
}

fn scaled(tally: Tally, share: f64) -> Tally {
    Tally {
        objects: (share * tally.objects as f64) as u64,
        bytes: (share * tally.bytes as f64) as u64,
    }
}
