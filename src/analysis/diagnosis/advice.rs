//! Chooses what to tell the user to do about each cause, and which command to run next. This is the
//! last step of a diagnosis, since the advice mentions the lines that `culprit` and `sampled`
//! found.

use super::cause::{Advice, Cause, suspect_of};
use super::finding::Reason;
use super::{CauseKind, Kind, Outcome, Part, ProcessDiagnosis, RUBY_ITSELF};
use crate::analysis::leaks::Leaks;
use crate::analysis::thresholds::WORKING_ROOM;
use crate::recording::{Account, RecordedProcess};
use crate::ruby::{Package, SourceFile, known};
use crate::util::order::Ordered;
use crate::util::shell;
use crate::util::units::bytes;

const RECORD_COMMAND: &str = "heapscope record -o recording --no-trace --watch -- COMMAND";
const SEE_HOLDER: &str = "To see what holds the objects, and how they get there:";
const FOR_UNSHARED: &str = "The workers write to what their parent loaded. Freeze that data or build it after the fork, and call Process.warmup (Ruby 3.3) or GC.compact before forking.";
/// The advice on C memory names at most this many loaded extensions.
const MOST_EXTENSIONS: usize = 12;

impl Advice {
    fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), command: None, saves_bytes: None }
    }

    /// Advice to run `command`, which `text` introduces.
    fn run(text: &str, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..Self::new(text) }
    }
}

/// Adds the advice for a process in a plain log. A log cannot name a line, so unless the process is
/// healthy, the next step is always to record it.
pub fn add_for_log(diagnosis: &mut ProcessDiagnosis) {
    let text = match diagnosis.kind {
        Kind::Healthy => return,
        Kind::Leak => "To find the line that keeps the objects, record the process:",
        Kind::Native | Kind::Fragmentation => {
            "To tell C memory from malloc's fragments and from large strings, record the process:"
        }
        Kind::Bloat => {
            "Look up which request or job ran at that time, or have a recording name it:"
        }
        Kind::Growth => "To tell a leak from fragments and from C memory, record the process:",
        Kind::Unknown => "Take a longer log with RSS, or record the process:",
    };
    diagnosis.advice = vec![Advice::run(text, RECORD_COMMAND)];
}

/// The advice for dumps that were given without a log.
pub fn of_dumps(leaks: &Leaks) -> Vec<Advice> {
    let dumps = Vec::from_iter(leaks.dumps.iter().map(|it| shell::word(it))).join(" ");
    match leaks.suspects() {
        [] => {
            vec![Advice::run("To see the whole of its memory, record the process:", RECORD_COMMAND)]
        }
        _ => vec![Advice::run(SEE_HOLDER, format!("heapscope leaks {dumps}"))],
    }
}

/// For a worker that has stopped sharing much with its parent, but no longer grows by that.
fn for_sharing(unshared_bytes: u64) -> Advice {
    Advice::new(format!(
        "This worker also has its own copy of {} that it first shared with its parent. That has stopped growing, but could be saved. {FOR_UNSHARED}",
        bytes(unshared_bytes)
    ))
}

/// Everything that the advice on a recorded process depends on.
struct Adviser<'a> {
    diagnosis: &'a ProcessDiagnosis,
    process: &'a RecordedProcess,
    leaks: Option<&'a Leaks>,
    /// The process's directory, quoted for the shell.
    path: String,
}

/// Adds advice to each cause of a recorded process, and to the process as a whole.
pub fn add_for_recorded(
    diagnosis: &mut ProcessDiagnosis,
    process: &RecordedProcess,
    leaks: Option<&Leaks>,
) {
    let path = shell::word(&process.path.to_string_lossy());
    let adviser = Adviser { diagnosis, process, leaks, path };
    let for_causes = Vec::from_iter(diagnosis.causes.iter().map(|it| adviser.for_cause(it)));
    diagnosis.advice = adviser.for_whole_process();
    diagnosis.causes.iter_mut().zip(for_causes).for_each(|(cause, advice)| cause.advice = advice);
}

impl Adviser<'_> {
    fn for_cause(&self, cause: &Cause) -> Vec<Advice> {
        match cause.kind() {
            CauseKind::Leak => self.for_leak(cause),
            CauseKind::Native => self.for_native(cause),
            CauseKind::Bloat => self.for_bloat(cause),
            CauseKind::Fragmentation => self.for_free_memory(cause.finding.bytes / 4),
            CauseKind::Uncollected => vec![Advice::new(
                "Dead objects keep C memory until Ruby collects, and it is not told how much. Close or release such objects (images, documents, streams) when they are done with, or have their extension call rb_gc_adjust_memory_usage.",
            )],
            CauseKind::Unshared => vec![Advice::new(FOR_UNSHARED)],
            CauseKind::Jit => vec![Advice::new(
                "YJIT grows as more methods get hot, up to its limit. Lower that with --yjit-mem-size (--yjit-exec-mem-size before Ruby 3.4).",
            )],
            CauseKind::HugePages => vec![Advice::new(
                "Each small piece that is touched takes a page of 2 MB. Set /sys/kernel/mm/transparent_hugepage/enabled to madvise on the host, or with jemalloc start with MALLOC_CONF=thp:never.",
            )],
        }
    }

    fn see_holder(&self) -> Advice {
        Advice::run(SEE_HOLDER, format!("heapscope leaks {}", self.path))
    }

    fn for_leak(&self, cause: &Cause) -> Vec<Advice> {
        match suspect_of(&cause.finding, self.leaks) {
            Some(suspect) => {
                let known = suspect.known.and_then(|it| it.advice).map(Advice::new);
                // `heapscope leaks` shows all the leaks, so only the first one suggests it.
                let is_first = matches!(cause.finding.reason, Reason::Holder(0));
                known.into_iter().chain(is_first.then(|| self.see_holder())).collect()
            }
            None => {
                vec![Advice::run(
                    "To find the line that keeps the objects, take dumps:",
                    RECORD_COMMAND,
                )]
            }
        }
    }

    /// Points at the library that the sampler blames, or else at the loaded extensions. If objects
    /// that may wrap C memory are leaking too, that leak is to be fixed first.
    fn for_native(&self, cause: &Cause) -> Vec<Advice> {
        let by_library = cause.main_line().and_then(|it| it.library.as_deref()).map(for_library);
        let mut advice = Vec::from_iter(
            by_library.or_else(|| self.process.account.as_ref().map(for_extensions)),
        );
        let mut leaked = self.leaks.iter().flat_map(|it| &it.leaks).flat_map(|it| &it.stored);
        if let Some(stored) = leaked.find(|it| !it.is_plain()) {
            let text = format!(
                "Each leaked {} may own C memory, so fix that leak first and look again.",
                stored.class
            );
            advice.insert(0, Advice::new(text));
        }
        advice
    }

    /// Advice on the memory that is free in malloc, and on Ruby's free slots, the bigger first.
    /// Each is mentioned only if it has at least `least` bytes.
    fn for_free_memory(&self, least: u64) -> Vec<Advice> {
        let parts = &self.diagnosis.parts;
        let [in_malloc, in_slots] =
            [Part::MallocFree, Part::RubyFreeSlots].map(|it| parts.bytes(&[it]));
        let account = self.process.account.as_ref().filter(|_| in_malloc >= least);
        let mut advice = Vec::from_iter(account.map(|it| for_fragments(in_malloc, it)));
        let place = if in_slots > in_malloc { 0 } else { advice.len() };
        advice.splice(place..place, (in_slots >= least).then(|| for_free_slots(in_slots)));
        advice
    }

    /// Advice on the biggest rise. Batches are the usual cure, but not if the memory was garbage at
    /// once, is still alive, or is held by C code.
    fn for_bloat(&self, cause: &Cause) -> Vec<Advice> {
        let Some(culprit) = cause.culprits.first() else { return Vec::new() };
        let line = culprit.line.as_ref().map(|spot| {
            let around = if spot.is_near { "the code around " } else { "" };
            format!("{around}{}", spot.place.site)
        });
        if let Some(line) =
            line.as_ref().filter(|_| cause.main_line().is_some_and(|it| it.is_garbage()))
        {
            return vec![Advice::new(format!(
                "What {line} allocates is garbage at once, and piles up until Ruby collects. Reuse one buffer, as with read(size, buffer), or clear each String when it is done with."
            ))];
        }
        let has_stayed = culprit.outcome == Outcome::Stayed;
        if has_stayed && self.is_still_alive_in_last_dump(cause) {
            let text = "Much of it is still alive in the last dump. Unless it is meant to stay, let go of it. To see what it is:";
            return vec![Advice::run(
                text,
                format!("heapscope top {} --by class --retained", self.path),
            )];
        }
        let in_c = self.diagnosis.parts.bytes(&[Part::Native]);
        let free = self.diagnosis.parts.bytes(&[Part::MallocFree, Part::RubyFreeSlots]);
        let is_in_c = in_c >= culprit.bytes && 2 * free < culprit.bytes;
        if has_stayed && is_in_c && !self.diagnosis.has_cause(CauseKind::Native) {
            return vec![Advice::new(
                "C code has that much in use, so it was most likely allocated once and kept. Look for a buffer or a cache that an extension can be told to keep smaller.",
            )];
        }
        let subject = line.as_deref().or(cause.work()).unwrap_or("whatever ran then");
        let has_callers = cause.main_line().is_some_and(|it| !it.callers.is_empty());
        let or_caller = if has_callers { ", or the code that calls it," } else { "" };
        let text = format!(
            "Have {subject}{or_caller} work in batches (find_each, in_batches, a streamed response), so that it never holds everything at once."
        );
        let mut advice = Vec::from_iter(self.for_query_cache(cause));
        advice.push(Advice { saves_bytes: Some(culprit.bytes), ..Advice::new(text) });
        if line.is_none()
            && culprit.outcome != Outcome::EndedWithFork
            && self.process.sampled.is_none()
        {
            let peak = self.diagnosis.peak_rss_bytes.unwrap_or(0);
            let halfway = peak.saturating_sub(culprit.bytes / 2) / 1_000_000;
            advice.push(Advice::run(
                "To get the line, and a dump while it is large:",
                format!(
                    "heapscope record -o recording --no-trace --dump-at-rss {halfway}MB -- COMMAND"
                ),
            ));
        }
        advice
    }

    /// Advice on Active Record's query cache, if a long request or job ran under it. Rails turns
    /// that cache on around each request and job, and it keeps the results of the queries.
    fn for_query_cache(&self, cause: &Cause) -> Option<Advice> {
        let surges =
            self.process.work.surges.iter().filter(|it| it.work.as_deref() == cause.work());
        let mut sampled =
            self.process.sampled.iter().flat_map(|it| it.peak.frames_under(cause.work()));
        let mut frames = surges.flat_map(|it| &it.backtrace);
        let is_long = matches!(cause.finding.reason, Reason::LongRun(_) | Reason::FatalRun(_));
        let is_cached = frames.any(|it| known::runs_under_query_cache(&it.file))
            || sampled.any(|it| it.file.ends_with("abstract/query_cache.rb"));
        known::QUERY_CACHE.advice.filter(|_| is_long && is_cached).map(Advice::new)
    }

    /// Whether what the cause's biggest rise allocated is still alive in the last dump: the objects
    /// there take more than before the rise, by at least half of its size.
    ///
    /// If no dump precedes the rise, the whole size of the process then stands in for that of its
    /// objects, which can only understate the gain.
    fn is_still_alive_in_last_dump(&self, cause: &Cause) -> bool {
        let (Some(culprit), Some(last)) = (cause.culprits.first(), &self.process.account) else {
            return false;
        };
        let samples = self.process.samples();
        let began = culprit.time.map(|end| end - (culprit.moments.1 - culprit.moments.0));
        let is_before = |account: &&Account| {
            samples.iter().any(|it| it.dump == Some(account.dump) && it.seconds <= began)
        };
        let in_dump = last.earlier.iter().chain([last]).rfind(is_before).map(|it| it.object_bytes);
        let in_log = samples.iter().rfind(|it| it.seconds <= began).and_then(|it| it.own_bytes());
        let gain = last.object_bytes.saturating_sub(in_dump.or(in_log).unwrap_or(u64::MAX));
        !self.process.dumps.is_empty() && 2 * gain >= culprit.bytes
    }

    /// Advice on what is not a cause but deserves attention: a possible leak, much free memory, or
    /// unshared pages. If a process that is not healthy has nothing else, it is to record for
    /// longer.
    fn for_whole_process(&self) -> Vec<Advice> {
        let diagnosis = self.diagnosis;
        let mut advice = Vec::new();
        if diagnosis.has_suspect && !diagnosis.has_cause(CauseKind::Leak) {
            let first = self.leaks.and_then(|it| it.suspects().first());
            advice.extend(first.and_then(|it| it.known?.advice).map(Advice::new));
            advice.push(self.see_holder());
        }
        let causes_with_free_memory =
            [CauseKind::Bloat, CauseKind::Fragmentation, CauseKind::Uncollected];
        if !causes_with_free_memory.iter().any(|&it| diagnosis.has_cause(it)) {
            let size = diagnosis.last_rss_bytes.unwrap_or(0) as f64;
            advice.extend(self.for_free_memory(WORKING_ROOM.of(size) as u64));
        }
        advice
            .extend((diagnosis.unshared_bytes > 0).then(|| for_sharing(diagnosis.unshared_bytes)));
        if advice.is_empty() && diagnosis.main_cause().is_none() && diagnosis.kind != Kind::Healthy
        {
            advice.push(Advice::run(
                "Record it for longer, while it does its usual work:",
                RECORD_COMMAND,
            ));
        }
        advice
    }
}

fn for_library(library: &str) -> Advice {
    Advice::new(match library {
        RUBY_ITSELF => "Ruby takes memory for that line, and no object accounts for it. Look for a fixed leak in a later Ruby, and until then have the line run less often.".to_owned(),
        _ => format!("{library} takes memory for that line and keeps it. Close or free what the line opens, also after an exception, or look for a fixed leak in a later version."),
    })
}

/// Lists the loaded C extensions as suspects. Those that ship with Ruby are the least likely and
/// come last, except for Fiddle, through which a program can call any C code.
fn for_extensions(account: &Account) -> Advice {
    let files = SourceFile::describe_all(account.extensions.clone(), false);
    let mut extensions = Vec::from_iter(files.iter().filter(|file| may_leak_c_memory(file)));
    extensions.order_by_key(|file| {
        (file.package == Package::Ruby && file_name(file) != "fiddle.so", file_name(file))
    });
    let mut names = Vec::from_iter(extensions.into_iter().map(file_name));
    names.dedup();
    names.truncate(MOST_EXTENSIONS);
    Advice::new(match &names[..] {
        [] => {
            "No C extension is loaded, so suspect Ruby itself, its JIT, or threads that never end."
                .to_owned()
        }
        _ => format!(
            "C code takes memory and keeps it. Look for handles that are never closed or freed, and for fixed leaks, in: {}.",
            names.join(", ")
        ),
    })
}

fn file_name(file: &SourceFile) -> String {
    file.path.rsplit('/').next().unwrap_or_default().to_owned()
}

/// Whether a loaded extension is worth naming as a suspect. Ruby's encodings are not, nor those
/// that the recorder or nearly every process loads, nor what is built into Ruby and so has no
/// directory.
fn may_leak_c_memory(file: &SourceFile) -> bool {
    file.path.contains('/')
        && !file.path.contains("/enc/")
        && !["objspace.so", "heapscope_sampler.so", "monitor.so"].contains(&&*file_name(file))
}

/// Advice on the `free` bytes that malloc keeps.
///
/// With glibc, the saving of `MALLOC_ARENA_MAX=2` is estimated as what is free outside the two
/// arenas that have most. If that is under a quarter of `free`, the advice is jemalloc.
fn for_fragments(free: u64, account: &Account) -> Advice {
    if account.allocator == "jemalloc" {
        let text = format!(
            "jemalloc keeps {} that is free. MALLOC_CONF=dirty_decay_ms:1000,narenas:2,background_thread:true has it give that back sooner. A purge here freed {}.",
            bytes(free),
            bytes(account.trimmed_bytes.unwrap_or(0))
        );
        return Advice { saves_bytes: account.trimmed_bytes, ..Advice::new(text) };
    }
    let mut arenas = account.arena_free_bytes.clone();
    arenas.order_by(|a, b| b.cmp(a));
    let sum = |arenas: &[u64]| arenas.iter().map(|&it| it as f64).sum::<f64>();
    let saved =
        (free as f64 * sum(arenas.get(2..).unwrap_or_default()) / sum(&arenas).max(1.0)) as u64;
    if saved < free / 4 {
        let text = format!(
            "malloc keeps {} that is free. Preload jemalloc, which gives such memory back: LD_PRELOAD=libjemalloc.so.2. A trim here freed {}.",
            bytes(free),
            bytes(account.trimmed_bytes.unwrap_or(0))
        );
        return Advice { saves_bytes: account.trimmed_bytes, ..Advice::new(text) };
    }
    let text = format!(
        "malloc keeps {} free in {} arenas. Start with MALLOC_ARENA_MAX=2, or with jemalloc, to save about {}, unless the threads need it all at once.",
        bytes(free),
        arenas.len(),
        bytes(saved)
    );
    Advice { saves_bytes: Some(saved), ..Advice::new(text) }
}

fn for_free_slots(free: u64) -> Advice {
    Advice::new(format!(
        "Ruby keeps {} of free slots. RUBY_GC_HEAP_FREE_SLOTS_MAX_RATIO=0.3 has it give empty pages back sooner, and RUBY_GC_HEAP_GROWTH_FACTOR=1.1 has it take fewer.",
        bytes(free)
    ))
}
