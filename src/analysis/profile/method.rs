//! One method: who calls it, what it calls, and which of its lines the samples are on.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::focus::Pattern;
use super::top::ProfileRow;
use crate::profile::{Counts, FrameId, Profile};
use crate::ruby::SourceRoots;
use crate::util::error::{Error, Result};
use crate::util::units::counted;

const MOST_METHODS: usize = 5;
/// Unsampled lines shown around sampled ones.
const CONTEXT_LINES: i64 = 2;

#[derive(Debug)]
pub struct Methods {
    pub samples: u64,
    /// Those that match, most total samples first.
    pub methods: Vec<Method>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Method {
    pub row: ProfileRow,
    /// With the samples in which the call is on the stack, most first.
    pub callers: Vec<(ProfileRow, u64)>,
    pub callees: Vec<(ProfileRow, u64)>,
    pub lines: Vec<SourceLine>,
}

#[derive(Debug)]
pub struct SourceLine {
    pub number: i64,
    pub counts: Counts,
    pub text: Option<String>,
}

impl Methods {
    /// A whole name chooses that method alone.
    pub fn of(profile: &Profile, pattern: &Pattern, roots: &SourceRoots) -> Result<Self> {
        let find = |is_wanted: &dyn Fn(&str) -> bool| -> Vec<FrameId> {
            (0..)
                .zip(&profile.frames)
                .filter(|(_, it)| it.counts.total > 0 && is_wanted(&it.name))
                .map(|it| it.0)
                .collect()
        };
        let whole_name = pattern.to_string();
        let mut found = find(&|name| name == whole_name);
        if found.is_empty() {
            found = find(&|name| pattern.matches_text(name));
        }
        if found.is_empty() {
            return Err(Error::input(
                &profile.origin,
                format!("{}; `heapscope top` lists the methods", pattern.miss(profile)),
            ));
        }
        found.sort_by_key(|&id| (Reverse(profile.frame(id).counts.total), &profile.frame(id).name));
        let mut notes = profile.notes.clone();
        if let more @ 1.. = found.len().saturating_sub(MOST_METHODS) {
            notes.push(format!(
                "not shown: {} with fewer samples; give a whole name",
                counted(more as u64, "more method")
            ));
        }
        let (calls, lines) = (profile.calls(), profile.line_counts().unwrap_or_default());
        let ranked = |ends: &mut dyn Iterator<Item = (FrameId, u64)>| {
            let mut ends: Vec<_> =
                ends.map(|(id, samples)| (ProfileRow::of(profile.frame(id)), samples)).collect();
            ends.sort_by(|a, b| (b.1, &a.0.name).cmp(&(a.1, &b.0.name)));
            ends
        };
        let method = |id: FrameId| {
            let frame = profile.frame(id);
            let own_lines =
                lines.range((id, i64::MIN)..=(id, i64::MAX)).filter(|(key, _)| key.1 != 0);
            let source = frame.file.as_ref().and_then(|file| roots.read(file));
            if let Some(file) = frame.file.as_ref().filter(|_| source.is_none()) {
                notes.push(format!(
                    "{} is not at hand; --source-root says where to look",
                    file.shown
                ));
            }
            Method {
                row: ProfileRow::of(frame),
                callers: ranked(
                    &mut calls
                        .iter()
                        .filter(|(call, _)| call.1 == id)
                        .map(|(call, &it)| (call.0, it)),
                ),
                callees: ranked(
                    &mut calls
                        .iter()
                        .filter(|(call, _)| call.0 == id)
                        .map(|(call, &it)| (call.1, it)),
                ),
                lines: annotate(
                    own_lines.map(|(key, &counts)| (key.1, counts)).collect(),
                    frame.line,
                    source,
                ),
            }
        };
        let methods = found.into_iter().take(MOST_METHODS).map(method).collect();
        notes.dedup();
        Ok(Self { samples: profile.samples, methods, notes })
    }
}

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
