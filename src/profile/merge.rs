//! Adds profiles together, joining frames of the same name and file.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::model::{Frame, FrameId, Lines, Profile};
use crate::heap::Interner;
use crate::ruby::{SourceFile, without_addresses};
use crate::util::error::{Error, Result};

impl Profile {
    /// The first failure is returned. `hide_addresses` makes anonymous classes alike, since their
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
                part.frames
                    .iter_mut()
                    .for_each(|frame| frame.name = without_addresses(&frame.name));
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
            self.origin.clone_from(&other.origin);
        } else if self.mode != other.mode {
            let problem = format!(
                "it is in {}, but {} is in {}; their samples measure different things, so name profiles of one mode",
                other.mode_in_words(),
                self.origin,
                self.mode_in_words()
            );
            return Err(Error::input(&other.origin, problem));
        } else if self.interval.is_some() && self.interval != other.interval {
            self.interval = None;
            self.notes.push("the profiles have different intervals, so those that sampled more often weigh more".to_owned());
        }
        Ok(())
    }

    /// `file` is the part of a frame's file that identifies it.
    fn absorb(
        &mut self,
        other: Self,
        ids: &mut FxHashMap<(String, String), FrameId>,
        file: fn(&Frame) -> &str,
    ) {
        let mut place = |frame: &Frame| {
            *ids.entry((frame.name.clone(), file(frame).to_owned())).or_insert_with(|| {
                let (name, path, file) =
                    (frame.name.clone(), frame.path.clone(), frame.file.clone());
                self.frames.push(Frame { name, path, file, ..Frame::default() });
                self.frames.len() as FrameId - 1
            })
        };
        let places: Vec<FrameId> = other.frames.iter().map(&mut place).collect();
        let is_renumbered = self.runs > 0 || !places.iter().copied().eq(0..places.len() as FrameId);
        let mut counts =
            other.counts_by(self.frames.len(), |id| Some(places[id as usize] as usize));
        for (frame, &place) in other.frames.into_iter().zip(&places) {
            let own = &mut self.frames[place as usize];
            own.counts += std::mem::take(&mut counts[place as usize]);
            own.line = own.line.into_iter().chain(frame.line).min();
            frame
                .lines
                .into_iter()
                .for_each(|(line, counts)| *own.lines.entry(line).or_default() += counts);
            for (callee, samples) in frame.callees {
                let sum = own.callees.entry(places[callee as usize]).or_default();
                *sum = sum.saturating_add(samples);
            }
        }
        if is_renumbered {
            let nodes = self.stacks.absorb(&other.stacks, |id| Some(places[id as usize]));
            self.lines = self.lines.take().zip(other.lines).map(|(mut lines, more)| {
                lines.absorb(&more, |(id, line)| Some((places[id as usize], line)));
                lines
            });
            self.timeline = self.timeline.take().zip(other.timeline).map(|(mut timeline, more)| {
                timeline.extend(
                    more.into_iter().map(|(node, samples)| (nodes[node as usize], samples)),
                );
                timeline
            });
        } else {
            (self.stacks, self.lines, self.timeline) = (other.stacks, other.lines, other.timeline);
        }
        self.has_all_stacks &= other.has_all_stacks;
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

    /// Says whose each file is, and joins frames whose files differ only in their release directory.
    fn with_files(mut self, full_paths: bool) -> Self {
        let mut paths: Interner<String> = Interner::default();
        let numbers: Vec<Option<u32>> = self
            .frames
            .iter()
            .map(|frame| frame.has_source().then(|| paths.intern(&frame.path)))
            .collect();
        let files: Vec<Arc<SourceFile>> = SourceFile::describe_all(paths.into_values(), full_paths)
            .into_iter()
            .map(Arc::new)
            .collect();
        for (frame, number) in self.frames.iter_mut().zip(numbers) {
            frame.file = number.map(|number| Arc::clone(&files[number as usize]));
        }
        if full_paths || files.iter().all(|file| file.shown == file.short) {
            return self;
        }
        let mut joined = Self {
            mode: self.mode.clone(),
            interval: self.interval,
            origin: self.origin.clone(),
            ..Self::empty()
        };
        joined.absorb(self, &mut FxHashMap::default(), |frame| {
            frame.file.as_ref().map_or(&frame.path, |file| &file.short)
        });
        for file in joined.frames.iter_mut().filter_map(|frame| frame.file.as_mut()) {
            *file = Arc::new(SourceFile { shown: file.short.clone(), ..SourceFile::clone(file) });
        }
        joined
    }
}
