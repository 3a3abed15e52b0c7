//! The JSON of `check`.

use serde_json::Value;

use super::history::EarlierRunJson;
use super::leaks::SuspectJson;
use super::parts::SiteJson;
use crate::analysis::leaks::{Suspect, Verdict};
use crate::gate::{Amount, Check, Contributor, RuleResult};
use crate::render::report::View;

objects! {
    pub struct CheckJson<'a>(check: &'a Check, _view: &View) {
        passed: bool = check.passed(),
        rules: Vec<RuleJson<'a>> = check.rules.iter().map(RuleJson::of).collect(),
        unused_accepts: Vec<AcceptJson<'a>> =
            check.unused_accepts.iter().map(AcceptJson::of).collect(),
        earlier_runs: Vec<EarlierRunJson<'a>> = check.earlier_runs.iter().map(EarlierRunJson::of).collect(),
    }

    struct RuleJson<'a>(rule: &'a RuleResult) {
        rule: &'static str = rule.rule,
        passed: bool = rule.passed(),
        limit: Value = number(rule.limit),
        actual: Value = number(rule.actual),
        unit: &'static str = unit(rule.limit),
        status: &'static str = rule.status.name(),
        subject: &'a str = &rule.subject,
        remarks: &'a [String] = &rule.remarks,
        contributors: Vec<ContributorJson<'a>> =
            rule.contributors.iter().map(ContributorJson::of).collect(),
        command: Option<&'a str> = rule.command.as_deref(),
        #[serde(flatten)] leaks: Option<LeaksJson<'a>> = rule.verdict.as_ref().map(LeaksJson::of),
    }

    struct LeaksJson<'a>((verdict, suspects): &'a (Verdict, Vec<Suspect>)) {
        verdict: &'static str = verdict.name(),
        suspects: Vec<SuspectJson<'a>> = suspects.iter().map(SuspectJson::of).collect(),
    }

    struct ContributorJson<'a>(contributor: &'a Contributor) {
        name: &'a str = &contributor.name,
        amount: Value = number(contributor.amount),
        unit: &'static str = unit(contributor.amount),
        detail: Option<&'a str> = contributor.detail.as_deref(),
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(contributor.site.as_ref()),
    }

    struct AcceptJson<'a>((entry, reason): &'a (String, String)) {
        entry: &'a str = entry,
        reason: &'a str = reason,
    }
}

/// A whole number, or a fraction to six decimals.
fn number(amount: Amount) -> Value {
    match amount {
        Amount::Bytes(number) | Amount::Count(number) => number.into(),
        Amount::Share(part) | Amount::Growth(part) => ((part * 1e6).round() / 1e6).into(),
    }
}

fn unit(amount: Amount) -> &'static str {
    match amount {
        Amount::Bytes(_) => "bytes",
        Amount::Count(_) => "count",
        Amount::Share(_) | Amount::Growth(_) => "fraction",
    }
}
