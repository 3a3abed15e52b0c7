//! The way into `leaks`: loads the dumps of one process and judges them.
//!
//! The last dump of a recording is often taken as the program exits, when threads and local
//! variables have already gone, and a leak in them too. So this file may judge the series again
//! without its last dump, and choose between the two answers.

use std::path::{Path, PathBuf};

use super::{Leaks, Options, Series, Suspect, Verdict};
use crate::analysis::thresholds::{MOSTLY_KEPT, NOTABLE};
use crate::graph::{Graph, Role};
use crate::input::Reading;
use crate::recording::{self, RecordedProcess};
use crate::util::error::Result;
use crate::util::units::counted;

/// The answer for one process.
pub struct Judged {
    pub leaks: Leaks,
    /// How reading each dump went, in the order in which the dumps were given.
    pub readings: Vec<Reading>,
}

/// Reads `dumps`, and returns the series of earlier ones, the graph of the newest, and how reading
/// each went. The second argument of `load` says whether that dump has been loaded before.
pub fn read_series(
    dumps: &[PathBuf],
    load: &mut dyn FnMut(&Path, bool) -> Result<Graph>,
) -> Result<(Series, Graph, Vec<Reading>)> {
    let mut readings = vec![None; dumps.len()];
    let (series, graph) = Series::read(dumps, |index| {
        let graph = load(&dumps[index], readings[index].is_some())?;
        readings[index] = Some(graph.heap.reading.clone());
        Ok(graph)
    })?;
    // A dump whose snapshot was saved is not loaded. Only dumps that were read without trouble are
    // saved.
    let readings = readings
        .into_iter()
        .zip(dumps)
        .map(|(reading, dump)| reading.unwrap_or_else(|| Reading::new(&dump.to_string_lossy())));
    Ok((series, graph, readings.collect()))
}

impl Judged {
    /// Judges `dumps`, and also returns the graph of the newest. `process` is `None` for dumps that
    /// were named as files. `load` is as for [`read_series`].
    pub fn of(
        dumps: &[PathBuf],
        process: Option<&RecordedProcess>,
        options: &Options,
        load: &mut dyn FnMut(&Path, bool) -> Result<Graph>,
    ) -> Result<(Self, Graph)> {
        let (mut series, graph, readings) = read_series(dumps, load)?;
        let mut leaks = Leaks::of(&graph, &series, process, options);
        if let Some((path, much_ended)) = series.step_back_from_shutdown(&graph) {
            let before = Leaks::of(&load(Path::new(&path), true)?, &series, process, options);
            if shutdown_hid_something(&before, &leaks, &graph)
                && (much_ended || before.verdict == Verdict::Leak)
                && !process.is_some_and(|it| was_given_back(it, &before))
            {
                leaks = before;
            }
        }
        let has_lost_locals = leaks.verdict != Verdict::Leak
            && leaks.dumps.last() == Some(&graph.heap.reading.path)
            && process.is_some_and(|process| shrank_at_exit(process, &leaks));
        if has_lost_locals
            && series.paths.len() + 1 == leaks.dumps.len()
            && let Some(path) = series.step_back_from_exit()
        {
            let before = Leaks::of(&load(Path::new(&path), true)?, &series, process, options);
            if before.leaks.iter().any(is_in_local_variable)
                && !process.is_some_and(|it| was_given_back(it, &before))
            {
                leaks = before;
            }
        }
        leaks.recording = recording::process_of(Path::new(&graph.heap.reading.path));
        if let Some(process) = process {
            add_notes_on_recording(&mut leaks, process);
        }
        Ok((Self { leaks, readings }, graph))
    }
}

/// Whether the answer from `before` a shutdown says more than the one from `after` it, whose dump
/// is `last`.
fn shutdown_hid_something(before: &Leaks, after: &Leaks, last: &Graph) -> bool {
    // With equal verdicts the earlier answer is better if it has three dumps, since it also saw
    // what the threads held.
    let says_more = before.verdict > after.verdict
        || (before.verdict == after.verdict && before.dumps.len() > 2);
    // If all its suspects are still in the last dump, the later answer judged them on more
    // evidence.
    let suspects = before.suspects();
    let all_remain = !suspects.is_empty() && suspects.iter().all(|it| is_still_in(last, it));
    says_more && !all_remain
}

/// Tells the user if the suspects are bigger than RSS, and if dumps of an idle process were left
/// out.
fn add_notes_on_recording(leaks: &mut Leaks, process: &RecordedProcess) {
    if process.peak_rss().is_some_and(|rss| leaks.suspect_bytes > rss) {
        leaks.notes.push("these sizes are more than the process's RSS: Ruby counts a thread or fiber with its whole stack, and a String with its capacity, of which little may be in memory".to_owned());
    }
    if let idle @ 1.. = process.dumps.len() - process.series().len() {
        let dumps = counted(idle as u64, "dump");
        leaks
            .notes
            .push(format!("left out the last {dumps}, before which the process hardly worked"));
    }
}

/// Whether RSS fell by at least half of the suspects' size after the last dump of `leaks`, and
/// before the shutdown began. The program then let go of the suspects by itself, so they were no
/// leak.
fn was_given_back(process: &RecordedProcess, leaks: &Leaks) -> bool {
    /// This last stretch of the log is taken to be the shutdown.
    const SHUTDOWN_SECONDS: f64 = 3.0;
    let Some(then) = leaks.dumps.last().and_then(|it| process.sample_at(Path::new(it))) else {
        return false;
    };
    let shutdown =
        process.samples().last().and_then(|it| it.seconds).map(|it| it - SHUTDOWN_SECONDS);
    let later =
        process.samples().iter().filter(|it| it.seconds > then.seconds && it.seconds < shutdown);
    let least = later.filter_map(|it| it.own_bytes()).min();
    let fall = then.own_bytes().zip(least).map_or(0, |(from, to)| from.saturating_sub(to));
    fall as f64 >= NOTABLE.amount && 2 * fall >= leaks.suspect_bytes
}

/// Whether the heap shrank only at the program's exit: the last dump is at least a tenth smaller
/// than the one before, although no collection between the two found fewer live objects.
fn shrank_at_exit(process: &RecordedProcess, leaks: &Leaks) -> bool {
    let ([.., before, last], [.., before_bytes, last_bytes]) =
        (&leaks.dumps[..], &leaks.live_bytes[..])
    else {
        return false;
    };
    let [before, last] = [before, last].map(|dump| process.sample_at(Path::new(dump)));
    let Some((before, last)) = before.zip(last) else { return false };
    let mut between = process
        .samples()
        .iter()
        .filter(|it| it.collections > before.collections && it.collections < last.collections);
    process.description.ending.is_some()
        && *last_bytes as f64 <= MOSTLY_KEPT * *before_bytes as f64
        && between.all(|it| it.marked_slots.is_none() || it.marked_slots >= before.marked_slots)
}

/// Whether the suspect's holder is alive in a `later` dump. A holder that hangs on a thread never
/// counts as alive: each thread has its own, and some of the threads may have ended.
fn is_still_in(later: &Graph, suspect: &Suspect) -> bool {
    let holder = later.heap.find(suspect.holder.object.address).filter(|&it| later.is_live(it));
    let is_on_thread =
        suspect.holder.path.steps.iter().any(|step| step.object.role == Role::Thread);
    !is_on_thread && holder.is_some_and(|it| later.role(it) == suspect.holder.object.role)
}

/// Whether no class or module is on the path to the suspect, so that no constant keeps it alive.
fn is_in_local_variable(suspect: &Suspect) -> bool {
    suspect.holder.path.steps.iter().all(|step| step.object.role != Role::Module)
}
