//! Collects what `leaks --explain` shows: the facts, and what each rule made of each holder.
//! `render/reports/explanation.rs` prints it.

use std::cmp::Reverse;

use super::facts::Facts;
use super::holder_judgement::Standing;
use super::measure::Measured;
use super::measure::newest::NewestDump;
use super::rules::clock::Clock;
use super::rules::finding::Finding;
use super::suspects::judged_holder::JudgedHolder;
use super::suspects::{Suspect, naming};
use super::verdict::Judgement;
use crate::select::holder::Holder;
use crate::util::order::Ordered;

#[derive(Debug)]
pub struct Explanation {
    pub facts: Facts,
    /// The text that the user asked for. It is empty for all holders that count.
    pub wanted: String,
    /// The holders that match. Those that count come first, then the worst findings, then the
    /// biggest.
    pub holders: Vec<Explained>,
}

/// How one holder was judged.
#[derive(Debug)]
pub struct Explained {
    /// The holder's index in [`Facts::holders`].
    pub index: usize,
    pub title: String,
    pub holder: Holder,
    /// Each rule's name and finding. The finding is `None` where the rule does not apply.
    pub rules: [(&'static str, Option<Finding>); 7],
    /// The finding that those combine to.
    pub finding: Option<Finding>,
    /// The size of the members that the finding is about.
    pub bytes: u64,
    pub standing: Standing,
    /// For each cohort, how many members were born in each fifth of the time since its oldest
    /// member.
    pub fifths: Vec<Vec<f64>>,
}

impl Explanation {
    /// Explains the holders that match `wanted`, which is part of a holder's title or site, its
    /// address, or the fingerprint of one of `suspects`.
    pub(super) fn of<'a>(
        dump: &NewestDump<'_>,
        facts: &Facts,
        measured: &[Measured],
        judgement: &Judgement,
        mut suspects: impl Iterator<Item = &'a Suspect>,
        wanted: &str,
    ) -> Self {
        let suspect = suspects.find(|it| it.fingerprint == wanted);
        let address = suspect.map_or(wanted.to_owned(), |it| it.holder.object.address.to_string());
        let clock = facts.history.as_ref().map(|history| Clock::for_ages(facts, history).0);
        let mut holders = Vec::new();
        for (index, (measured, judgement)) in measured.iter().zip(&judgement.holders).enumerate() {
            if wanted.is_empty() && judgement.standing != Standing::Counts {
                continue;
            }
            let judged = JudgedHolder::new(dump, measured, &facts.holders[index], judgement);
            let (title, holder) = title_and_holder(dump, measured, judged);
            let is_wanted = title.contains(wanted)
                || holder.object.site.as_ref().is_some_and(|it| it.to_string().contains(wanted))
                || holder.object.address.to_string() == address;
            if !is_wanted {
                continue;
            }
            let cohorts = facts.holders[index].cohorts.iter().map(|cohort| &cohort.births);
            let fifths = cohorts
                .filter_map(|births| Some(clock.as_ref()?.spread(births, births.first()?, 5)));
            holders.push(Explained {
                index,
                title,
                holder,
                rules: judgement.by_rule.by_name(),
                finding: judgement.finding,
                bytes: judgement.weight.bytes,
                standing: judgement.standing,
                fifths: fifths.collect(),
            });
        }
        holders.order_by_key(|it| {
            Reverse((it.standing == Standing::Counts, it.finding.map(Finding::outlook), it.bytes))
        });
        Self { facts: facts.clone(), wanted: wanted.to_owned(), holders }
    }
}

/// Names a holder as the report would. One without a finding is named after its main object.
fn title_and_holder(
    dump: &NewestDump<'_>,
    measured: &Measured,
    judged: Option<JudgedHolder<'_>>,
) -> (String, Holder) {
    match judged {
        Some(judged) => {
            let (_, holder, title) = naming::name_holder(dump, &judged);
            (title, holder)
        }
        None => {
            let holder = Holder::of(dump.namer, measured.main);
            (holder.title.clone(), holder)
        }
    }
}
