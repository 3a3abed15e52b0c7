//! The report of `check`: each rule and its outcome, for a build log or a job summary.

use super::history::{LIVES, write_earlier_runs};
use super::leaks::SUSPECTS;
use super::suspect::write_suspects;
use crate::analysis::leaks::Verdict;
use crate::gate::{Amount, Check, Contributor, RuleResult, Status};
use crate::render::page::{Page, Tone};
use crate::render::report::{Format, View};
use crate::render::table::{Cell, Table};
use crate::util::units::{self, counted};

impl Amount {
    pub(in crate::render) fn in_words(self) -> String {
        match self {
            Self::Bytes(bytes) => units::bytes(bytes),
            Self::Count(count) => units::count(count),
            Self::Share(share) => format!("{:.1}%", 100.0 * share),
            Self::Growth(growth) if growth >= 9.0 => format!("×{:.0}", growth + 1.0),
            Self::Growth(growth) if growth.abs() < 0.0005 => "+0.0%".to_owned(),
            Self::Growth(growth) => format!("{:+.1}%", 100.0 * growth),
        }
    }
}

impl Status {
    pub(in crate::render) fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }
}

impl RuleResult {
    /// `--class Order: 3.2 MB, over the limit of 2.0 MB`
    pub(in crate::render) fn in_words(&self) -> String {
        let [mut actual, mut limit] = [self.actual, self.limit].map(Amount::in_words);
        if let (Amount::Bytes(exact), Amount::Bytes(allowed)) = (self.actual, self.limit)
            && actual == limit
        {
            [actual, limit] = [exact, allowed].map(|bytes| counted(bytes, "byte"));
        }
        match &self.verdict {
            Some((Verdict::Leak, suspects)) => {
                format!("{}, and the limit is 0", counted(suspects.len() as u64, "leak"))
            }
            Some((Verdict::None, _)) if self.remarks.is_empty() => "no leak".to_owned(),
            Some((Verdict::None, _)) => "only accepted leaks".to_owned(),
            Some((Verdict::Unknown, _)) => "the verdict is unknown".to_owned(),
            None if self.passed() => {
                format!("{}: {actual}, and the limit is {limit}", self.subject)
            }
            None => format!("{}: {actual}, over the limit of {limit}", self.subject),
        }
    }

    /// The lines that follow [`Self::in_words`]: remarks, contributors and a command to run.
    pub(in crate::render) fn details(&self) -> Vec<String> {
        let contributors = self.contributors.iter().map(Contributor::in_words);
        let command = self.command.iter().map(|command| format!("look further: {command}"));
        self.remarks.iter().cloned().chain(contributors).chain(command).collect()
    }
}

impl Contributor {
    pub(in crate::render) fn in_words(&self) -> String {
        let detail = self.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
        format!("{}: {}{detail}", self.name, self.amount.in_words())
    }
}

impl Check {
    pub(in crate::render) fn headline(&self) -> String {
        let with = |status: Status| self.rules.iter().filter(|rule| rule.status == status).count();
        let rules = counted(self.rules.len() as u64, "rule");
        match (with(Status::Failed), with(Status::Unknown)) {
            (0, 0) => format!("Passed: {rules}"),
            (0, unknown) => format!("Passed: {rules}, {unknown} of them unknown"),
            (failed, _) => format!("Failed: {failed} of {rules}"),
        }
    }

    /// For formats that have only lines.
    pub(in crate::render) fn earlier_runs_in_words(&self) -> impl Iterator<Item = String> {
        let newest = self.earlier_runs.iter().take(LIVES);
        newest.map(|run| format!("in an earlier run, {}: {}", run.in_words(), run.command()))
    }

    pub(in crate::render) fn unused_accepts_in_words(&self) -> impl Iterator<Item = String> {
        self.unused_accepts.iter().map(|(key, reason)| {
            let advice = "remove it from the configuration";
            format!("the accepted leak {key} ({reason}) is no longer found; {advice}")
        })
    }
}

pub fn page(check: &Check, view: &View) -> Page {
    let mut page = Page::default();
    page.heading(check.headline());
    page.gap();
    if view.format == Format::Markdown {
        page.table(overview(check));
    }
    for rule in &check.rules {
        let is_brief = rule.status == Status::Passed;
        if !(is_brief && rule.remarks.is_empty() && view.format == Format::Markdown) {
            write_rule(&mut page, rule, view);
        }
    }
    page.gap();
    write_earlier_runs(&mut page, &check.earlier_runs, view.max_rows(LIVES));
    check.unused_accepts_in_words().for_each(|text| page.plain(format!("Note: {text}")));
    page
}

fn overview(check: &Check) -> Table {
    let mut table = Table::new(&["result", "rule", "for", "actual", "limit"]);
    for rule in &check.rules {
        let words = [rule.status.name(), rule.rule, &rule.subject].map(|it| Cell::Text(it.into()));
        let figures = [rule.actual, rule.limit].map(|it| Cell::Figure(it.in_words()));
        table.rows.push(words.into_iter().chain(figures).collect());
    }
    table
}

fn write_rule(page: &mut Page, rule: &RuleResult, view: &View) {
    const INDENT: &str = "         ";
    let (mark, tone) = match rule.status {
        Status::Passed => ("ok", Tone::Plain),
        Status::Failed => ("FAILED", Tone::Strong),
        Status::Unknown => ("unknown", Tone::Plain),
    };
    page.line(tone, format!("{mark:<7}  {}  {}", rule.rule, rule.in_words()));
    rule.remarks.iter().for_each(|remark| page.faint(format!("{INDENT}{remark}")));
    match &rule.verdict {
        Some((_, suspects)) => {
            write_suspects(page, view.split(suspects, SUSPECTS).0);
            if !suspects.is_empty() {
                page.gap();
            }
        }
        None => {
            rule.contributors.iter().for_each(|it| page.plain(format!("{INDENT}{}", it.in_words())))
        }
    }
    if let Some(command) = &rule.command {
        page.plain(format!("{INDENT}look further: {command}"));
        page.gap();
    }
}
