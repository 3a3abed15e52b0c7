//! Answers `heapscope top` on a profile: ranks its methods, files, lines or gems by their samples.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::profile::{Counts, Frame, Profile};
use crate::ruby::SourceFile;
use crate::util::error::Result;
use crate::util::order::Ordered;

/// What the rows of a ranking stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileKey {
    Method,
    File,
    Line,
    Gem,
}

/// Which samples the rows are ranked by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    /// Those in which the row's code is the innermost frame. Reports call them "self".
    Own,
    /// Those in which it is anywhere on the stack.
    Total,
}

#[derive(Debug)]
pub struct ProfileTop {
    pub key: ProfileKey,
    /// What a sample stands for; see [`Profile::unit`].
    pub unit: &'static str,
    /// The time of one sample, if that is known.
    pub sample_nanos: Option<f64>,
    /// The samples of the whole profile, including any that a filter left out.
    pub samples: u64,
    /// The flags that chose the samples in `rows`, if any did.
    pub chosen_by: Option<String>,
    pub rows: Vec<ProfileRow>,
    pub notes: Vec<String>,
}

/// One method, file, line or gem, with its samples.
#[derive(Clone, Debug, Default)]
pub struct ProfileRow {
    pub name: String,
    /// The path as the profile spells it, which can also be `<cfunc>`.
    pub path: Option<String>,
    /// The source file, for Ruby code.
    pub file: Option<Arc<SourceFile>>,
    pub line: Option<i64>,
    /// For a line, the method that it is in.
    pub method: Option<String>,
    pub counts: Counts,
}

impl ProfileKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Method => "method",
            Self::File => "file",
            Self::Line => "line",
            Self::Gem => "gem",
        }
    }
}

impl ProfileRow {
    pub fn of(frame: &Frame) -> Self {
        Self {
            name: frame.name.clone(),
            path: Some(frame.path.clone()).filter(|path| !path.is_empty()),
            file: frame.file.clone(),
            line: frame.line,
            method: None,
            counts: frame.counts,
        }
    }

    /// Its file and line as reports show them, such as `app/models/post.rb:7`.
    pub fn place(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.as_ref().map(|file| format!("{}{line}", file.shown))
    }
}

/// The own samples of all the rows together. Their totals cannot be added, since those overlap.
pub fn own_sum(rows: &[ProfileRow]) -> u64 {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.counts.own))
}

impl ProfileTop {
    /// The samples that belong to no row, because a filter left them out or they have no frame.
    pub fn samples_outside_rows(&self) -> u64 {
        self.samples.saturating_sub(own_sum(&self.rows))
    }
    pub fn of(profile: &Profile, key: ProfileKey, rank: Rank) -> Result<Self> {
        let mut notes = profile.notes.clone();
        let mut rows = match key {
            ProfileKey::Method => profile.frames.iter().map(ProfileRow::of).collect(),
            ProfileKey::Line => by_line(profile)?,
            ProfileKey::File | ProfileKey::Gem => {
                grouped(profile, |frame| group_of(frame, key)).into_values().collect()
            }
        };
        // The profiler's option without which these rows are only approximate, if it is missing.
        let lack = match key {
            ProfileKey::Method => None,
            ProfileKey::Line => profile.lines.is_none().then_some("`raw_lines` (stackprof 0.2.26)"),
            _ => (!profile.has_all_stacks).then_some("`raw: true`"),
        };
        if let Some(lack) = lack.filter(|_| key == ProfileKey::Line && profile.chosen_by.is_some())
        {
            notes.push(format!(
                "without {lack}, each method's time is exact, but how it is split among the lines is estimated"
            ));
        } else if let Some(lack) = lack.filter(|_| profile.samples > 0) {
            notes.push(format!(
                "without {lack}, a {} that is in a stack twice can count twice in its total",
                key.name()
            ));
        }
        rows.retain(|row| row.counts.total > 0 || row.counts.own > 0);
        let order = |row: &ProfileRow| match rank {
            Rank::Own => Reverse((row.counts.own, row.counts.total)),
            Rank::Total => Reverse((row.counts.total, row.counts.own)),
        };
        rows.order_by(|a, b| (order(a), &a.name, &a.path).cmp(&(order(b), &b.name, &b.path)));
        let chosen_by = profile.chosen_by.clone();
        let Profile { samples, sample_nanos, .. } = *profile;
        Ok(Self { key, unit: profile.unit(), sample_nanos, samples, chosen_by, rows, notes })
    }
}

/// Adds up the frames to which `group_of` gives the same key. A group has the row of its first
/// frame.
pub(super) fn grouped<K: Ord>(
    profile: &Profile,
    group_of: impl Fn(&Frame) -> (K, ProfileRow),
) -> BTreeMap<K, ProfileRow> {
    let (mut groups, mut numbers) = (BTreeMap::new(), Vec::new());
    for (key, row) in profile.frames.iter().map(group_of) {
        let next = groups.len();
        numbers.push(groups.entry(key).or_insert((next, row)).0);
    }
    let counts = profile.counts_by(groups.len(), |frame| Some(numbers[frame as usize]));
    let counted = |(number, row): (usize, _)| ProfileRow { counts: counts[number], ..row };
    groups.into_iter().map(|(key, group)| (key, counted(group))).collect()
}

/// The name and the row of a frame's file or gem.
fn group_of(frame: &Frame, key: ProfileKey) -> (String, ProfileRow) {
    let row = match &frame.file {
        Some(file) if key == ProfileKey::File => {
            ProfileRow { name: file.shown.clone(), line: None, ..ProfileRow::of(frame) }
        }
        _ => ProfileRow { name: frame.owner_with_version(), ..ProfileRow::default() },
    };
    (row.name.clone(), row)
}

fn by_line(profile: &Profile) -> Result<Vec<ProfileRow>> {
    let problem = if profile.chosen_by.is_some() {
        "lines cannot be narrowed without `raw_lines`, which stackprof writes from 0.2.26; try `--by method`, or `heapscope inspect`"
    } else {
        "the profile has no lines; profile without `aggregate: false`, or try `--by method`"
    };
    let counts = profile.line_counts().ok_or_else(|| profile.refusal(problem))?;
    // A block and the method around it are two frames that can share a line. Their totals overlap,
    // so the merged row takes the larger one and not the sum.
    let mut rows: BTreeMap<String, ProfileRow> = BTreeMap::new();
    for ((frame, line), counts) in counts {
        let frame = profile.frame(frame);
        let row = ProfileRow {
            line: (line != 0).then_some(line),
            method: Some(frame.name.clone()),
            counts,
            ..ProfileRow::of(frame)
        };
        let name = row.line.and(row.place()).unwrap_or_else(|| format!("{} (no line)", frame.name));
        rows.entry(name.clone())
            .and_modify(|known| {
                let own = known.counts.own.saturating_add(counts.own);
                known.counts = Counts { own, total: known.counts.total.max(counts.total).max(own) };
            })
            .or_insert(ProfileRow { name, ..row });
    }
    Ok(rows.into_values().collect())
}
