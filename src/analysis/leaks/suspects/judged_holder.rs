//! Joins a holder's finding with the objects that it is about.
//!
//! The rules work on numbers alone. The rest of `suspects` needs the objects again, to name and
//! weigh them.

use crate::analysis::leaks::facts::{HolderFacts, Structure};
use crate::analysis::leaks::holder_judgement::HolderJudgement;
use crate::analysis::leaks::measure::Measured;
use crate::analysis::leaks::measure::holding::Holding;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::analysis::leaks::rules::finding::Finding;
use crate::heap::{ObjectId, Tally};
use crate::ruby::known::{self, Known, Nature};
use crate::select::grouping::ranked;
use crate::util::units::{self, ratio};

/// A holder that has a finding, with the members that the finding is about.
pub struct JudgedHolder<'a> {
    pub holding: &'a Holding,
    pub facts: &'a HolderFacts,
    pub judgement: &'a HolderJudgement,
    /// The judgement's finding.
    pub finding: Finding,
    /// The collections that hold `members`, the one with most of them first. Never empty: a chain
    /// or a root has one of its objects here.
    pub holders: Vec<ObjectId>,
    /// The members that the finding is about, sorted by id. Empty for a holder that grows in place,
    /// such as a String.
    pub members: Vec<ObjectId>,
    /// The size of those members with all that they retain, plus their share of the collections.
    pub size: Tally,
}

impl<'a> JudgedHolder<'a> {
    /// `None` if the holder has no finding.
    pub fn new(
        dump: &NewestDump<'_>,
        measured: &'a Measured,
        facts: &'a HolderFacts,
        judgement: &'a HolderJudgement,
    ) -> Option<Self> {
        let cohorts = judgement.cohorts.iter().flat_map(|&cohort| &measured.cohorts[cohort]);
        let mut members = if judgement.cohorts.is_empty() {
            measured.gained.clone()
        } else {
            cohorts.copied().collect()
        };
        crate::graph::put_in_file_order(&mut members, dump.heap.len());
        let size = match &facts.series {
            Some(series) if judgement.cohorts.is_empty() && series.gain() > 0 => {
                Tally { objects: series.gained.objects, bytes: series.gained.bytes }
            }
            _ if members.is_empty() => {
                dump.retention.retained_together(measured.holding.objects.iter().copied())
            }
            _ => weigh(dump, measured, &members),
        };
        let (holding, holders) = (&measured.holding, holders_of(measured, &members));
        Some(Self {
            holding,
            facts,
            judgement,
            finding: judgement.finding?,
            holders,
            members,
            size,
        })
    }

    /// The sentences that support the finding: the sizes in the dumps, the rule's reasons, and what
    /// is known of the structure.
    pub fn evidence(&self) -> Vec<String> {
        let sizes = self.facts.series.as_ref().filter(|_| self.judgement.by_rule.sizes.is_some());
        let sizes = sizes.map(|series| sizes_in_words(&series.sizes, self.holding.structure));
        let explanation = self.known().filter(|row| row.nature != Nature::Bounded);
        let explanation = explanation.map(|row| row.reason.to_owned());
        sizes.into_iter().chain(self.finding.sentences()).chain(explanation).collect()
    }

    /// The holder's row in `ruby/known.rs`, if it has one.
    pub fn known(&self) -> Option<&'static Known> {
        known::named(self.facts.known.as_deref()?)
    }
}

/// A sentence such as `the dumps have 1,250 → 2,500 → 3,750 entries`. The middle of a long series
/// is left out.
pub fn sizes_in_words(sizes: &[u64], structure: Structure) -> String {
    const MOST: usize = 10;
    let (spell, unit): (fn(u64) -> String, _) =
        if structure == Structure::Text { (units::bytes, "") } else { (units::count, " entries") };
    let mut sizes: Vec<String> = sizes.iter().copied().map(spell).collect();
    if sizes.len() > MOST {
        sizes.splice(MOST / 2..sizes.len() - MOST / 2, ["…".to_owned()]);
    }
    format!("the dumps have {}{unit}", sizes.join(" → "))
}

/// The collections that hold `members`, which must be sorted. The one with most of them comes
/// first.
fn holders_of(measured: &Measured, members: &[ObjectId]) -> Vec<ObjectId> {
    if measured.holding.holders().len() <= 1 || members.is_empty() {
        return vec![measured.main];
    }
    let own = measured.members.iter().filter(|it| members.binary_search(&it.object).is_ok());
    let ranking = ranked(own.map(|member| (member.holder as usize, 1)));
    ranking.into_iter().map(|(holder, _)| measured.holding.objects[holder]).collect()
}

/// What `members` retain together, plus their share of the collections' own memory.
fn weigh(dump: &NewestDump<'_>, measured: &Measured, members: &[ObjectId]) -> Tally {
    let (retention, holding) = (dump.retention, &measured.holding);
    let share = ratio(members.len() as u64, measured.members.len() as u64);
    let mut size = retention.retained_together(members.iter().copied());
    if !holding.objects_are_members() {
        size.bytes += (share * dump.families.all[holding.family].extent.bytes as f64) as u64;
    }
    // An object that a key and its value share is retained by neither, but by the collection. So if
    // these are nearly all the members, their share of the whole collection is the better figure.
    if share > 0.9 && matches!(holding.structure, Structure::Array | Structure::Hash) {
        let whole = retention.retained_together(holding.objects.iter().copied());
        let share = if share > 0.99 { 1.0 } else { share };
        if whole.bytes > size.bytes {
            size = Tally {
                objects: (share * whole.objects as f64) as u64,
                bytes: (share * whole.bytes as f64) as u64,
            };
        }
    }
    size
}
