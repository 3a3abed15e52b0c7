//! Adds profiles together, joining frames of the same name and file.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::model::{Frame, Lines, Profile};
use super::stacks::{FrameId, renumbered};
use crate::ruby::{SourceFile, without_addresses};
use crate::util::error::Result;

impl Profile {
    /// Adds `parts` together, or returns the first error among them.
    /// `hide_addresses` makes anonymous classes alike, since their
    /// addresses differ in each process.
    pub fn merged(
        parts: impl IntoIterator<Item = Result<Self>>,
        hide_addresses: bool,
        full_paths: bool,
    ) -> Result<Self> {
        let (mut whole, mut ids) = (Self::empty(), FxHashMap::default());
        for part in parts {
            let mut part = part?;
            whole.check_alike(&part)?;
            if hide_addresses {
                for frame in &mut part.frames {
                    frame.name = without_addresses(&frame.name);
                }
            }
            whole.absorb(part, &mut ids, |frame| &frame.path);
        }
        Ok(whole.with_files(full_paths))
    }

    fn empty() -> Self {
        Self {
            has_all_stacks: true,
            lines: Some(Lines::default()),
            timeline: Some(Vec::new()),
            ..Self::default()
        }
    }

    fn check_alike(&mut self, other: &Self) -> Result<()> {
        if self.runs == 0 {
            (self.mode, self.interval) = (other.mode.clone(), other.interval);
            self.weight = other.weight;
            self.origin.clone_from(&other.origin);
        } else if self.weight != other.weight {
            let problem = format!(
                "it counts {}, but {} counts {}; name profiles of one kind",
                other.unit(),
                self.origin,
                self.unit()
            );
            return Err(other.refusal(problem));
        } else if self.mode != other.mode {
            let problem = format!(
                "it is in {}, but {} is in {}; their samples measure different things, so name profiles of one mode",
                other.mode_in_words(),
                self.origin,
                self.mode_in_words()
            );
            return Err(other.refusal(problem));
        } else if self.interval.is_some() && self.interval != other.interval {
            self.interval = None;
            self.notes.push("the profiles have different intervals, so those that sampled more often weigh more".to_owned());
        }
        Ok(())
    }

    /// Adds `other` to this profile. Two frames become one if they have the same name and the same
    /// `file`. `ids` has this profile's frames under those two.
    fn absorb(
        &mut self,
        other: Self,
        ids: &mut FxHashMap<(String, String), FrameId>,
        file: fn(&Frame) -> &str,
    ) {
        let mut places: Vec<FrameId> = Vec::new();
        for frame in &other.frames {
            let key = (frame.name.clone(), file(frame).to_owned());
            places.push(*ids.entry(key).or_insert_with(|| {
                self.frames.push(Frame {
                    file: frame.file.clone(),
                    ..Frame::new(&frame.name, &frame.path)
                });
                self.frames.len() as FrameId - 1
            }));
        }
        let is_renumbered = self.runs > 0 || !places.iter().copied().eq(0..places.len() as FrameId);
        let mut counts = if other.has_all_stacks && !is_renumbered {
            other.frames.iter().map(|frame| frame.counts).collect()
        } else {
            other.counts_by(self.frames.len(), |id| Some(places[id as usize] as usize))
        };
        for (frame, &place) in other.frames.into_iter().zip(&places) {
            let own = &mut self.frames[place as usize];
            own.counts += std::mem::take(&mut counts[place as usize]);
            own.line = own.line.into_iter().chain(frame.line).min();
            for (line, counts) in frame.lines {
                *own.lines.entry(line).or_default() += counts;
            }
            for (callee, samples) in frame.callees {
                let sum = own.callees.entry(places[callee as usize]).or_default();
                *sum = sum.saturating_add(samples);
            }
        }
        if is_renumbered {
            let nodes = self.stacks.absorb(&other.stacks, |id| Some(places[id as usize]));
            // A profile without samples has no lines to lack.
            let more_lines = other.lines.or_else(|| (other.samples == 0).then(Lines::default));
            self.lines = self.lines.take().zip(more_lines).map(|(mut lines, more)| {
                lines.absorb(&more, |(id, line)| Some((places[id as usize], line)));
                lines
            });
            self.timeline = self.timeline.take().zip(other.timeline).map(|(mut timeline, more)| {
                timeline.extend(renumbered(more, &nodes));
                timeline
            });
        } else {
            (self.stacks, self.lines, self.timeline) = (other.stacks, other.lines, other.timeline);
        }
        self.has_all_stacks &= other.has_all_stacks;
        self.sample_nanos = match (self.samples as f64, other.samples as f64) {
            (0.0, _) => other.sample_nanos,
            (_, 0.0) => self.sample_nanos,
            (own, more) => (self.sample_nanos.zip(other.sample_nanos))
                .map(|(each, other)| (each * own + other * more) / (own + more)),
        };
        self.threads.extend(other.threads);
        self.samples = self.samples.saturating_add(other.samples);
        self.gc_samples = self.gc_samples.saturating_add(other.gc_samples);
        self.missed_samples = self.missed_samples.saturating_add(other.missed_samples);
        self.runs += other.runs;
        self.readings.extend(other.readings);
        for note in other.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }

    /// Sets each frame's `file`, and joins frames whose files differ only in their release directory.
    fn with_files(mut self, full_paths: bool) -> Self {
        let with_source = self.frames.iter().filter(|frame| frame.has_source());
        let paths = BTreeSet::from_iter(with_source.map(|frame| frame.path.clone()));
        let files = SourceFile::describe_all(Vec::from_iter(paths), full_paths);
        let files =
            FxHashMap::from_iter(files.into_iter().map(|it| (it.path.clone(), Arc::new(it))));
        for frame in &mut self.frames {
            frame.file = files.get(&frame.path).cloned();
        }
        if full_paths || files.values().all(|file| file.shown == file.short) {
            return self;
        }
        let (mode, origin) = (self.mode.clone(), self.origin.clone());
        let (interval, weight) = (self.interval, self.weight);
        let mut joined = Self { mode, interval, weight, origin, ..Self::empty() };
        joined.absorb(self, &mut FxHashMap::default(), |frame| {
            frame.file.as_ref().map_or(&frame.path, |file| &file.short)
        });
        for file in joined.frames.iter_mut().filter_map(|frame| frame.file.as_mut()) {
            *file = Arc::new(SourceFile { shown: file.short.clone(), ..SourceFile::clone(file) });
        }
        joined
    }
}
