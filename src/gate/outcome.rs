//! Holds the result of each rule of a check, with what a reader of the build log needs to act on it.

use crate::analysis::leaks::{EarlierRun, Suspect, Verdict};
use crate::heap::Site;

/// How many contributors a failure names.
pub const CONTRIBUTORS: usize = 5;

#[derive(Debug, Default)]
pub struct Check {
    pub rules: Vec<RuleResult>,
    /// Accepted leaks that are no longer found, each with its reason.
    pub unused_accepts: Vec<(String, String)>,
    /// No rule covers these. The newest is first.
    pub earlier_runs: Vec<EarlierRun>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Failed,
    /// The verdict is unknown, or a budget for work cannot tell, and that is set not to fail.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Amount {
    Bytes(u64),
    Count(u64),
    /// As fractions.
    Share(f64),
    Growth(f64),
}

#[derive(Debug)]
pub struct RuleResult {
    /// The name of its flag.
    pub rule: &'static str,
    /// What was measured, such as `the heap` or `--class Order, retained`.
    pub subject: String,
    pub status: Status,
    pub limit: Amount,
    pub actual: Amount,
    pub remarks: Vec<String>,
    /// Biggest first; only for a failure.
    pub contributors: Vec<Contributor>,
    /// A heapscope command that shows more about the failure.
    pub command: Option<String>,
    /// For `no-leaks`, with the suspects that are not accepted.
    pub verdict: Option<(Verdict, Vec<Suspect>)>,
}

#[derive(Clone, Debug)]
pub struct Contributor {
    pub name: String,
    pub amount: Amount,
    pub detail: Option<String>,
    pub site: Option<Site>,
}

impl Check {
    pub fn passed(&self) -> bool {
        self.rules.iter().all(RuleResult::passed)
    }
}

impl RuleResult {
    /// Passes if `actual` is at most `limit`.
    pub fn new(
        rule: &'static str,
        subject: impl Into<String>,
        limit: Amount,
        actual: Amount,
    ) -> Self {
        Self {
            rule,
            subject: subject.into(),
            status: if actual <= limit { Status::Passed } else { Status::Failed },
            limit,
            actual,
            remarks: Vec::new(),
            contributors: Vec::new(),
            command: None,
            verdict: None,
        }
    }

    pub fn passed(&self) -> bool {
        self.status != Status::Failed
    }

    /// Whether one of its filters chose nothing. The rule then passes, but may only be misspelled.
    pub fn has_unmatched_filter(&self) -> bool {
        self.remarks.iter().any(|it| it.contains("matches nothing"))
    }

    /// Explains a failure; a pass needs no explaining.
    pub fn explained(
        mut self,
        command: String,
        contributors: impl FnOnce() -> Vec<Contributor>,
    ) -> Self {
        if !self.passed() {
            (self.command, self.contributors) = (Some(command), contributors());
            self.contributors.truncate(CONTRIBUTORS);
        }
        self
    }
}
