//! Records what the size of a suspect covers, so that a report can say why it differs from the
//! retained size of the one object that the report names as the holder.

use super::judged_holder::JudgedHolder;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::heap::ObjectId;

#[derive(Clone, Debug)]
pub struct Extent {
    pub basis: Basis,
    /// The size before any other suspect with the same cause was merged into this one.
    pub own_bytes: u64,
    /// How many like holders were measured together, such as one list in each of four threads.
    pub holders: u64,
    /// How many members the size counts.
    pub members: u64,
    /// How many of those would stay alive if the named holder were freed.
    pub members_held_elsewhere: u64,
    /// What the named holder retains by itself.
    pub holder_retained_bytes: u64,
}

/// Which of the holders' contents the size counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Everything,
    /// The members that were judged, all of which were allocated after boot.
    AfterBoot,
    SinceFirstDump,
}

impl Extent {
    /// `holder` is the object that reports name.
    pub fn of(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>, holder: ObjectId) -> Self {
        let has_gained = judged.facts.series.as_ref().is_some_and(|series| series.gain() > 0);
        let basis = match (judged.judgement.cohorts.is_empty(), judged.members.is_empty()) {
            (true, has_no_members) if has_gained || !has_no_members => Basis::SinceFirstDump,
            (_, true) => Basis::Everything,
            (_, false) => Basis::AfterBoot,
        };
        let elsewhere = judged.members.iter().filter(|&&it| !dump.retention.retains(holder, it));
        Self {
            basis,
            own_bytes: judged.size.bytes,
            holders: judged.holding.holders().len().max(1) as u64,
            members: judged.members.len() as u64,
            members_held_elsewhere: elsewhere.count() as u64,
            holder_retained_bytes: dump.retention.retained(holder).bytes,
        }
    }
}
