//! Reads several dumps, and keeps those that form the history of one process, in order.
//!
//! Only the newest dump is kept as a graph. Each earlier one is reduced to a small [`Snapshot`], so
//! that one graph is in memory at a time. Every dump that is left out gets a note for the user.

use std::path::PathBuf;

use rayon::prelude::*;

use super::measure::holding::MIN_MEMBERS;
use super::measure::snapshot::{self, Snapshot};
use crate::graph::Graph;
use crate::heap::identity::Identity;
use crate::recording::FactsFile;
use crate::select::naming::Namer;
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

/// The dumps before the newest, oldest first.
#[derive(Default)]
pub struct Series {
    /// One for each of `paths`.
    pub(super) snapshots: Vec<Snapshot>,
    pub(super) paths: Vec<String>,
    /// Sentences for the user about dumps that were left out or put in another order.
    pub(super) notes: Vec<String>,
    /// Whether a dump was left out because it was cut short.
    pub(super) is_damaged: bool,
    /// Whether objects lost their sites between the dumps, or new ones got none. Families are then
    /// told apart by class alone.
    pub(super) lost_tracing: bool,
}

/// A dump that may become part of the series.
struct ReducedDump {
    /// Its position among the dumps as they were given.
    index: usize,
    path: String,
    is_cut: bool,
    snapshot: Snapshot,
}

impl Series {
    /// Returns the series and the graph of the newest of `dumps`, which must not be empty.
    ///
    /// `load` gets an index into `dumps`. It is called in turn for each earlier dump that has no
    /// saved snapshot, then for the last, and once more for the newest if that was not given last.
    pub fn read(
        dumps: &[PathBuf],
        mut load: impl FnMut(usize) -> Result<Graph>,
    ) -> Result<(Self, Graph)> {
        let last = dumps.len() - 1;
        let mut earlier = ReducedDump::read_all(&dumps[..last], &mut load)?;
        let (mut graph, mut series) = (load(last)?, Self::default());
        if earlier.is_empty() {
            return Ok((series, graph));
        }
        let mut identity = Identity::of(&graph.heap);
        series.drop_other_processes(&mut earlier, &identity, &graph.heap.reading.path);
        if is_out_of_order(&earlier, &identity) {
            earlier.push(ReducedDump::of(last, &graph)?);
            series.put_in_order(&mut earlier);
            if let Some(newest) = earlier.pop().filter(|newest| newest.index != last) {
                drop(graph);
                graph = load(newest.index)?;
            }
            identity = Identity::of(&graph.heap);
        }
        series.lost_tracing = was_tracing_lost(&earlier, &identity);
        if series.lost_tracing {
            series.notes.push("objects lost their allocation sites between the dumps, as when tracing is stopped or Ruby before 3.4 compacts the heap, so only sizes were compared".to_owned());
        }
        series.add_usable(earlier, &identity);
        Ok((series, graph))
    }

    /// Removes from `earlier` the dumps that are not of the same process as the one at `last_path`.
    /// Where tracing was lost, generations prove nothing, so it is enough that both processes
    /// started alike.
    fn drop_other_processes(
        &mut self,
        earlier: &mut Vec<ReducedDump>,
        last: &Identity,
        last_path: &str,
    ) {
        let lost_tracing = was_tracing_lost(earlier, last);
        earlier.retain(|dump| {
            let own = &dump.snapshot.identity;
            let is_same = own.is_same_process(last) || (lost_tracing && own.has_same_start(last));
            if !is_same {
                self.notes.push(format!(
                    "{} is not of the same process as {last_path}, so it was left out; \
                     `heapscope diff` compares different processes",
                    dump.path
                ));
            }
            is_same
        });
    }

    /// Sorts `dumps` by their generations, and notes the new order.
    fn put_in_order(&mut self, dumps: &mut [ReducedDump]) {
        dumps.order_by_key(ReducedDump::generation);
        let order: Vec<&str> = dumps.iter().map(|dump| dump.path.as_str()).collect();
        self.notes.push(format!(
            "the dumps were not given oldest first; by their generations the order is {}",
            order.join(", ")
        ));
    }

    /// Adds the `earlier` dumps to the series, except for two kinds that would mislead. A dump of
    /// the same generation as the next would look like a pause in growth. One that is cut short
    /// would make the next look like growth.
    fn add_usable(&mut self, earlier: Vec<ReducedDump>, newest: &Identity) {
        let mut next = newest.generation().filter(|_| !self.lost_tracing);
        for dump in earlier.into_iter().rev() {
            if next.is_some() && dump.generation() == next {
                self.notes.push(format!(
                    "no collection ran between {} and the next dump, so it was left out",
                    dump.path
                ));
                continue;
            }
            next = next.and(dump.generation());
            self.is_damaged |= dump.is_cut;
            if dump.is_cut {
                self.notes.push(format!(
                    "{} is cut short, which would look like growth, so it was left out",
                    dump.path
                ));
                continue;
            }
            self.paths.insert(0, dump.path);
            self.snapshots.insert(0, dump.snapshot);
        }
    }

    /// Prepares to judge the series without its `newest` dump, if the process was shutting down by
    /// then.
    ///
    /// That shows as threads that have ended, with over a twentieth of all stack bytes, or as
    /// `at_exit` blocks that have run. What those held went with them. The dump before the newest
    /// is then taken off the series, to be loaded as the newest in its place. Returns its path, and
    /// whether much ended: the blocks, or a third of the stack bytes.
    pub(super) fn step_back_from_shutdown(&mut self, newest: &Graph) -> Option<(String, bool)> {
        let (before, path) = self.snapshots.last().zip(self.paths.last())?;
        let then = before.totals.stack_bytes;
        let ended = then.saturating_sub(snapshot::stack_bytes(&Namer::new(newest.rooted()?)));
        let can_be_read_again = std::path::Path::new(path).is_file();
        let blocks = before.totals.exit_blocks.saturating_sub(snapshot::exit_blocks(newest));
        let ran_blocks = blocks >= MIN_MEMBERS;
        if !can_be_read_again || (20 * ended <= then && !ran_blocks) {
            return None;
        }
        self.notes.push(format!(
            "left out {}: it was taken as the process ended, when {}, so it lacks what those held",
            newest.heap.reading.path,
            if ran_blocks { "its at_exit blocks had gone" } else { "its threads had ended" },
        ));
        self.snapshots.pop();
        Some((self.paths.pop()?, ran_blocks || 3 * ended >= then))
    }

    /// Prepares to judge the series without the dump at the program's exit, by which its local
    /// variables had gone. Takes the dump before that one off the series and returns its path.
    /// `None` if fewer than three dumps would be left to judge.
    pub(super) fn step_back_from_exit(&mut self) -> Option<String> {
        const EARLIER_DUMPS: usize = 3;
        self.snapshots.get(EARLIER_DUMPS - 1)?;
        self.notes.push(
            "what local variables held had gone by the last dump, at the exit, so it was left out"
                .to_owned(),
        );
        self.snapshots.pop().and(self.paths.pop())
    }
}

/// Whether tracing stopped somewhere in the series. From then on, a new object has no generation,
/// or inherits that of the last object in its slot. So either more objects are untraced, or the
/// newest generation stays the same while its objects change.
fn was_tracing_lost(earlier: &[ReducedDump], newest: &Identity) -> bool {
    let all =
        earlier.iter().map(|dump| &dump.snapshot.identity).filter(|it| it.has_same_start(newest));
    let all = Vec::from_iter(all.chain([newest]));
    let stand_still = match all[..] {
        [first, .., before, last] => {
            first.generation() < last.generation()
                && before.generation() == last.generation()
                && !before.is_same_process(last)
        }
        _ => false,
    };
    stand_still || all.windows(2).any(|pair| pair[0].loses_tracing_in(pair[1]))
}

/// Whether all the dumps are traced, and their generations show that they were not given oldest
/// first.
fn is_out_of_order(earlier: &[ReducedDump], last: &Identity) -> bool {
    let generations: Option<Vec<u32>> =
        earlier.iter().map(ReducedDump::generation).chain([last.generation()]).collect();
    generations.is_some_and(|generations| !generations.is_sorted())
}

impl ReducedDump {
    /// Takes each dump's snapshot from the file beside it if one was saved, and otherwise loads the
    /// dump.
    fn read_all(
        dumps: &[PathBuf],
        load: &mut impl FnMut(usize) -> Result<Graph>,
    ) -> Result<Vec<Self>> {
        let saved: Vec<Option<Snapshot>> =
            dumps.par_iter().map(|dump| FactsFile::of(dump)?.load()).collect();
        let mut all = Vec::new();
        for (index, saved) in saved.into_iter().enumerate() {
            let path = dumps[index].to_string_lossy().into_owned();
            all.push(match saved {
                Some(snapshot) => Self { index, path, is_cut: false, snapshot },
                None => Self::of(index, &load(index)?)?,
            });
        }
        Ok(all)
    }

    fn generation(&self) -> Option<u32> {
        self.snapshot.identity.generation()
    }

    /// Takes a snapshot of `graph`, and saves it for the next time if the dump belongs to a
    /// recording.
    fn of(index: usize, graph: &Graph) -> Result<Self> {
        let path = graph.heap.reading.path.clone();
        let snapshot = Snapshot::take(graph).ok_or_else(|| {
            Error::input(&path, "this dump has no roots (was it taken with `since:`?), so what holds its objects is unknown; compare whole dumps")
        })?;
        // The snapshot of a faulty dump is not saved, so that its warnings are given each time. A
        // failure to save is ignored, since a recording may be read-only.
        let reading = &graph.heap.reading;
        if !reading.is_damaged() && reading.warnings.is_empty() {
            _ = FactsFile::of(path.as_ref()).map(|file| file.save(&snapshot));
        }
        Ok(Self { index, path, is_cut: reading.cut, snapshot })
    }
}
