//! Turns the facts of a process into its verdict: `leak`, `none` or `unknown`.
//!
//! `holder_judgement` judges each holder, and this file adds the doubts about the process as a
//! whole. Together they follow six laws, which `docs/method/how-it-decides.md` explains:
//!
//! 1. Measurement outranks inference. A holder that is seen to grow from dump to dump is not
//!    cleared by the ages of its members.
//! 2. Findings that conflict give `unknown`, and a rule that does not apply clears nothing.
//! 3. The verdict is not `none` while the heap keeps growing in a way that no finding explains.
//! 4. The verdict `none` covers only what was observed. If generations are missing, or the process
//!    did no work, the verdict is `unknown`.
//! 5. A recording's verdict is that of its worst process, which `judged_recording` picks.
//! 6. The verdict `leak` needs positive evidence: objects that outlive the request or job that made
//!    them, and more growth than a warm-up explains.

use super::facts::{Facts, HolderFacts};
use super::holder_judgement::{self, HolderJudgement, Standing};
use super::rules::coverage;
use super::rules::finding::{Doubt, Outlook};
use super::rules::heap_growth::{self, HeapGrowth};

/// Whether a process leaks. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The process worked, and nothing in it keeps growing.
    None,
    /// The dumps cannot tell.
    #[default]
    Unknown,
    /// At least one holder keeps growing.
    Leak,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::None => "none",
            Self::Unknown => "unknown",
        }
    }

    /// The verdict of a process whose worst holder has the outlook `worst`. A `doubt` turns `none`
    /// into `unknown`, but does not undo a leak that was found.
    pub fn of(worst: Option<Outlook>, doubt: Option<Doubt>) -> Self {
        match (worst, doubt) {
            (Some(Outlook::Leak), _) => Self::Leak,
            (Some(Outlook::Undecided), _) | (_, Some(_)) => Self::Unknown,
            _ => Self::None,
        }
    }
}

/// A verdict with all that led to it. It depends on the facts alone, and names no object.
pub struct Judgement {
    pub verdict: Verdict,
    /// One for each of [`Facts::holders`], in the same order.
    pub holders: Vec<HolderJudgement>,
    /// The first reason found why the process cannot be cleared, whatever its holders do.
    pub doubt: Option<Doubt>,
    /// `None` for one dump.
    pub heap_growth: Option<HeapGrowth>,
}

impl Judgement {
    /// A finding about fewer bytes than `min_bytes` does not count towards the verdict.
    pub fn of(facts: &Facts, min_bytes: u64) -> Self {
        let holders = holder_judgement::judge_all(facts, min_bytes);
        let counted = holders.iter().filter(|it| it.standing == Standing::Counts);
        let worst = counted.filter_map(|it| Some(it.finding?.outlook())).max();
        let explaining = facts.holders.iter().zip(&holders).filter(|(_, it)| it.explains_growth());
        let explained: Vec<&HolderFacts> = explaining.clone().map(|(holder, _)| holder).collect();
        let explained_objects = explaining.map(|(_, it)| it.weight.objects).sum();
        let doubt = coverage::doubt(facts)
            .or_else(|| heap_growth::unexplained_in_dumps(facts, &explained, min_bytes))
            .or_else(|| heap_growth::unexplained_in_log(facts, explained_objects))
            .or_else(|| coverage::of_short_attachment(facts));
        Self {
            verdict: Verdict::of(worst, doubt),
            heap_growth: HeapGrowth::of(facts, &explained),
            holders,
            doubt,
        }
    }
}
