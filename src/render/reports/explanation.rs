//! What `leaks --explain` adds to the report: the facts, and each rule's finding.

use super::paths::one_line_with_site;
use crate::analysis::leaks::facts::{CohortFacts, Facts, HolderFacts};
use crate::analysis::leaks::{Explained, Explanation, Finding, Leaks, Standing, sizes_in_words};
use crate::render::page::Page;
use crate::render::report::View;
use crate::util::order::Ordered;
use crate::util::units::{bytes, count, counted, signed};

const HOLDERS: usize = 10;
const COHORTS: usize = 4;

pub fn write(page: &mut Page, explanation: &Explanation, leaks: &Leaks, view: &View) {
    page.heading("The process");
    page.fields(3, process_fields(&explanation.facts, leaks));
    let (shown, left_out) = view.split(&explanation.holders, HOLDERS);
    for explained in shown {
        page.heading(&explained.title);
        page.fields(3, holder_fields(explained, &explanation.facts.holders[explained.index]));
    }
    page.gap();
    if !left_out.is_empty() {
        page.plain(format!(
            "({}; --limit 0 shows all)",
            counted(left_out.len() as u64, "more holder")
        ));
    } else if shown.is_empty() && !explanation.wanted.is_empty() {
        let measured = count(explanation.facts.holders.len() as u64);
        page.plain(format!(
            "None of the {measured} holders that took in members or grew matches `{}`.",
            explanation.wanted
        ));
    }
}

fn in_a_row(values: impl Iterator<Item = String>) -> String {
    Vec::from_iter(values).join(" → ")
}

fn process_fields(facts: &Facts, leaks: &Leaks) -> Vec<(&'static str, String)> {
    let dumps = || facts.dumps.iter();
    let mut fields = vec![("live heap", in_a_row(dumps().map(|it| bytes(it.live_bytes))))];
    fields.push(("of it code", in_a_row(dumps().map(|it| bytes(it.code_bytes)))));
    if dumps().all(|it| it.work.is_some()) {
        fields
            .push(("work", in_a_row(dumps().filter_map(|it| it.work.map(count))) + " allocations"));
    } else if facts.dumps.len() > 1 {
        let changed = in_a_row(dumps().skip(1).map(|it| count(it.changed_objects)));
        fields.push((
            "work",
            format!("not recorded, so taken to be even; objects changed: {changed}"),
        ));
    }
    if let Some(history) = &facts.history {
        let (boot, setup, end) = (history.boot_end, history.setup_end, history.end);
        fields.push((
            "generations",
            format!("boot until {boot}, start-up until {setup}, judged until {end}"),
        ));
    }
    if let Some(growth) = leaks.heap_growth {
        let (live, explained) = (signed(growth.live, bytes), signed(growth.explained, bytes));
        fields
            .push(("books", format!("{live}, of which findings and new code explain {explained}")));
    }
    fields.extend(leaks.doubt.map(|doubt| ("doubt", doubt.in_words())));
    fields
}

fn holder_fields(explained: &Explained, facts: &HolderFacts) -> Vec<(&'static str, String)> {
    let mut fields = vec![("held by", one_line_with_site(&explained.holder.path))];
    if facts.collections > 1 {
        let (all, full) = (count(facts.collections), count(facts.at_one_length));
        fields.push(("collections", format!("{all}, of which {full} stop at one length")));
    }
    if let Some(series) = &facts.series {
        fields.push(("size", sizes_in_words(&series.sizes, facts.structure)));
        let kept =
            series.kept.iter().map(|it| it.map_or("?".into(), |it| format!("{:.0}%", 100.0 * it)));
        fields.push((
            "still held",
            format!("{} of each earlier dump's members", Vec::from_iter(kept).join(", ")),
        ));
    }
    let mut cohorts = Vec::from_iter(facts.cohorts.iter().zip(&explained.fifths));
    cohorts.order_by_key(|(cohort, _)| std::cmp::Reverse(cohort.weight.bytes));
    fields.extend(
        cohorts
            .iter()
            .take(COHORTS)
            .map(|(cohort, fifths)| ("cohort", cohort_in_words(cohort, fifths))),
    );
    fields.extend(
        facts.marks.is_shifted.then(|| ("marks", "shares its storage, as after `shift`".into())),
    );
    fields.extend(facts.marks.rows.map(|(rows, spare)| {
        ("marks", format!("{} of {} rows are empty", count(spare), count(rows)))
    }));
    for (number, (rule, finding)) in explained.rules.iter().enumerate() {
        fields.push((
            if number == 0 { "rules" } else { "" },
            format!("{rule}: {}", finding_in_words(*finding)),
        ));
    }
    let standing = match explained.standing {
        Standing::Counts => "",
        Standing::TooSmall => ", too little to count",
        Standing::Within(_) => ", counted with the holder that it is part of",
    };
    fields.push(("finding", finding_in_words(explained.finding)));
    fields.extend(explained.finding.map(|_| ("weight", bytes(explained.bytes) + standing)));
    fields
}

fn cohort_in_words(cohort: &CohortFacts, fifths: &[f64]) -> String {
    let fifths = Vec::from_iter(fifths.iter().map(|&it| count(it.round() as u64))).join(", ");
    let (members, first) =
        (counted(cohort.births.total(), "member"), cohort.births.first().unwrap_or(0));
    let order = if cohort.order.is_shuffled() { ", in no order" } else { "" };
    format!(
        "{members}, {}, from generation {first}; by fifths {fifths}{order}",
        bytes(cohort.weight.bytes)
    )
}

fn finding_in_words(finding: Option<Finding>) -> String {
    let Some(finding) = finding else { return "does not apply".into() };
    format!("{} ({})", finding.outlook().name(), finding.sentences().join("; "))
}
