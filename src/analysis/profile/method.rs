//! Answers `heapscope inspect` on a profile. For each method that matches a pattern, it gives the
//! callers, the callees and the samples on each line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::focus::Pattern;
use super::top::ProfileRow;
use crate::profile::{Counts, FrameId, Profile};
use crate::ruby::SourceRoots;
use crate::util::error::Result;
use crate::util::order::Ordered;
use crate::util::units::counted;

const MOST_METHODS: usize = 5;
/// This many lines of source are shown before and after each line that has samples.
const CONTEXT_LINES: i64 = 2;

#[derive(Debug)]
pub struct Methods {
    /// The samples of the whole profile.
    pub samples: u64,
    /// What a sample stands for; see [`Profile::unit`].
    pub unit: &'static str,
    /// The time of one sample, if that is known.
    pub sample_nanos: Option<f64>,
    /// The methods that match, the one with most total samples first.
    pub methods: Vec<Method>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Method {
    pub row: ProfileRow,
    /// Each caller, with the samples in which that call is on the stack, the most first.
    pub callers: Vec<(ProfileRow, u64)>,
    /// The same for the methods that it calls.
    pub callees: Vec<(ProfileRow, u64)>,
    pub lines: Vec<SourceLine>,
}

#[derive(Debug)]
pub struct SourceLine {
    pub number: i64,
    pub counts: Counts,
    /// `None` if the source file was not found.
    pub text: Option<String>,
}

impl Methods {
    /// Describes the methods that match `pattern`. It is an error if there is none.
    pub fn of(profile: &Profile, pattern: &Pattern, roots: &SourceRoots) -> Result<Self> {
        let sampled = (0..).zip(&profile.frames).filter(|(_, frame)| frame.counts.total > 0);
        let is_named = pattern.methods(sampled.clone().map(|(_, frame)| frame));
        let mut found: Vec<FrameId> = sampled
            .zip(is_named)
            .filter_map(|((id, _), is_named)| is_named.then_some(id))
            .collect();
        if found.is_empty() {
            let miss = pattern.miss(profile);
            return Err(profile.refusal(format!("{miss}; `heapscope top` lists the methods")));
        }
        found
            .order_by_key(|&id| (Reverse(profile.frame(id).counts.total), &profile.frame(id).name));
        let mut notes = profile.notes.clone();
        if let more @ 1.. = found.len().saturating_sub(MOST_METHODS) {
            let more = counted(more as u64, "more method");
            notes.push(format!("not shown: {more} with fewer samples; give a whole name"));
        }
        let (calls, lines) = (profile.calls(), profile.line_counts().unwrap_or_default());
        let mut methods = Vec::new();
        for id in found.into_iter().take(MOST_METHODS) {
            let frame = profile.frame(id);
            let own_lines = lines.range((id, i64::MIN)..=(id, i64::MAX));
            let own_lines = own_lines.map(|(&(_, line), &counts)| (line, counts));
            let source = frame.file.as_ref().and_then(|file| roots.read(file));
            if let Some(path) = frame.file.as_ref().filter(|_| source.is_none()).map(|it| &it.shown)
            {
                notes.push(format!("{path} is not at hand; --source-root says where to look"));
            }
            methods.push(Method {
                row: ProfileRow::of(frame),
                callers: ranked_ends(profile, &calls, |(from, to)| (to == id).then_some(from)),
                callees: ranked_ends(profile, &calls, |(from, to)| (from == id).then_some(to)),
                lines: annotate(own_lines.filter(|it| it.0 != 0).collect(), frame.line, source),
            });
        }
        notes.dedup();
        let Profile { samples, sample_nanos, .. } = *profile;
        Ok(Self { samples, unit: profile.unit(), sample_nanos, methods, notes })
    }
}

/// The callers or the callees of a method, each with the samples of its call, the most first.
/// `end_of` is given a call as `(caller, callee)`, and returns the end to list or `None` to skip
/// it.
fn ranked_ends(
    profile: &Profile,
    calls: &BTreeMap<(FrameId, FrameId), u64>,
    end_of: impl Fn((FrameId, FrameId)) -> Option<FrameId>,
) -> Vec<(ProfileRow, u64)> {
    let row = |call| Some(ProfileRow::of(profile.frame(end_of(call)?)));
    let mut ends = Vec::from_iter(calls.iter().filter_map(|(&call, &it)| Some((row(call)?, it))));
    ends.order_by(|a, b| (b.1, &a.0.name).cmp(&(a.1, &b.0.name)));
    ends
}

/// The sampled lines with their text, the lines around them, and the method's first line.
fn annotate(
    mut counts: BTreeMap<i64, Counts>,
    start: Option<i64>,
    source: Option<Vec<String>>,
) -> Vec<SourceLine> {
    let text =
        |number: i64| source.as_ref()?.get(usize::try_from(number).ok()?.checked_sub(1)?).cloned();
    let sampled: Vec<i64> = counts.keys().copied().collect();
    let around = sampled
        .iter()
        .flat_map(|line| line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES));
    for number in
        around.chain(start).filter(|&number| Some(number) >= start && text(number).is_some())
    {
        counts.entry(number).or_default();
    }
    counts
        .into_iter()
        .map(|(number, counts)| SourceLine { number, counts, text: text(number) })
        .collect()
}
