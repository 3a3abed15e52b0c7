//! The third stage of a diagnosis: the one place where the findings of the rules become a [`Kind`].
//!
//! The causes are sorted by their bytes, and the biggest gives the diagnosis, unless even more has
//! grown without explanation. The smaller causes are still listed. A process is healthy only if no
//! rule has found a cause, unexplained growth or a doubt.

use std::cmp::Reverse;

use super::Kind;
use super::facts::Facts;
use super::finding::Findings;
use super::outline::Outline;
use super::rules;
use crate::util::order::Ordered;

/// The answer for one life of a process.
#[derive(Debug)]
pub struct Judgement {
    pub kind: Kind,
    /// What the rules found, with the biggest cause first.
    pub findings: Findings,
    pub outline: Outline,
}

impl Judgement {
    pub fn of(facts: &Facts) -> Self {
        let outline = Outline::of(facts);
        let mut findings = rules::apply(facts, &outline);
        findings.causes.order_by_key(|it| Reverse(it.bytes));
        Self { kind: diagnosis(&findings), findings, outline }
    }
}

fn diagnosis(findings: &Findings) -> Kind {
    match (findings.causes.first(), findings.unexplained, findings.doubt) {
        (Some(cause), Some(rest), _) if rest.bytes > cause.bytes => Kind::Growth,
        (Some(cause), _, _) => cause.reason.kind().diagnosis(),
        (None, Some(_), _) => Kind::Growth,
        (None, None, Some(_)) => Kind::Unknown,
        (None, None, None) => Kind::Healthy,
    }
}
