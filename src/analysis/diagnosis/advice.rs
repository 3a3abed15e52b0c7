//! What to do next, by what was found. A saving is given only where it was measured.

use super::{Kind, Outcome, Part, ProcessDiagnosis};
use crate::analysis::leaks::Leaks;
use crate::recording::{Account, RecordedProcess};
use crate::ruby::{Package, SourceFile};
use crate::util::shell;
use crate::util::units::bytes;

const RECORD: &str = "heapscope record -o recording --no-trace --watch -- COMMAND";
/// A part is worth advice once it is this share of RSS, and these bytes.
const WORTH: (f64, u64) = (0.2, 30_000_000);
const MOST_EXTENSIONS: usize = 12;

#[derive(Debug)]
pub struct Advice {
    pub text: String,
    pub command: Option<String>,
    pub saves_bytes: Option<u64>,
}

impl Advice {
    fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), command: None, saves_bytes: None }
    }

    fn run(text: &str, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..Self::new(text) }
    }
}

pub fn without_recording(kind: Kind) -> Vec<Advice> {
    let text = match kind {
        Kind::Healthy => return Vec::new(),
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
    vec![Advice::run(text, RECORD)]
}

pub fn of_dumps(leaks: &Leaks) -> Vec<Advice> {
    let dumps = Vec::from_iter(leaks.dumps.iter().map(|it| shell::word(it))).join(" ");
    match leaks.suspects() {
        [] => vec![Advice::run("To see the whole of its memory, record the process:", RECORD)],
        _ => vec![Advice::run(
            "To see what holds the objects, and the line to edit:",
            format!("heapscope leaks {dumps}"),
        )],
    }
}

pub fn of_recorded(diagnosis: &ProcessDiagnosis, process: &RecordedProcess) -> Vec<Advice> {
    let (path, account) = (shell::word(&process.path.to_string_lossy()), process.account.as_ref());
    let worth = |part: Part| {
        let least = WORTH.1.max((WORTH.0 * diagnosis.last_rss_bytes.unwrap_or(0) as f64) as u64);
        Some(diagnosis.parts.bytes(&[part]))
            .filter(|&it| it >= least || (diagnosis.kind == Kind::Fragmentation && it >= least / 3))
    };
    let mut advice = Vec::new();
    match diagnosis.kind {
        Kind::Bloat => advice.extend(for_bloat(diagnosis, process, &path)),
        Kind::Native => {
            advice.extend(account.filter(|it| it.trimmed_bytes.is_some()).map(for_native))
        }
        _ => {}
    }
    if diagnosis.has_suspect || (diagnosis.kind == Kind::Leak && process.dumps.len() > 2) {
        let leaks = Advice::run(
            "To see what holds the objects, and the line to edit:",
            format!("heapscope leaks {path}"),
        );
        advice.insert(if diagnosis.kind == Kind::Leak { 0 } else { advice.len() }, leaks);
    }
    if diagnosis.kind != Kind::Bloat {
        advice.extend(
            worth(Part::MallocFree)
                .zip(account)
                .map(|(free, account)| for_fragments(free, account)),
        );
    }
    advice.extend(worth(Part::RubyFreeSlots).map(for_free_slots));
    if diagnosis.unshared_bytes > 0 {
        advice.push(Advice::new("The workers write to what their parent loaded. Freeze that data or build it after the fork, and call Process.warmup (Ruby 3.3) or GC.compact before forking."));
    }
    if advice.is_empty() && diagnosis.kind != Kind::Healthy {
        advice.push(Advice::run("Record for longer, under load and with more dumps:", RECORD));
    }
    advice
}

fn for_bloat(diagnosis: &ProcessDiagnosis, process: &RecordedProcess, path: &str) -> Vec<Advice> {
    let culprit = diagnosis.culprits.first();
    let work = culprit.and_then(|it| it.work.as_ref()).map(|it| it.0.clone());
    let line = culprit.and_then(|it| it.line.as_ref()).map(|spot| {
        let around = if spot.is_near { "the code around " } else { "" };
        format!("{around}{}", spot.place.site)
    });
    let subject = line.clone().or(work).unwrap_or_else(|| "whatever ran then".to_owned());
    let saves_bytes = culprit.map(|it| it.bytes);
    let saving =
        saves_bytes.map(|it| format!(" That step took {}.", bytes(it))).unwrap_or_default();
    let text = format!(
        "Have {subject} work in batches (find_each, in_batches, a streamed response), so that it never holds everything at once.{saving}"
    );
    let mut advice = vec![Advice { saves_bytes, ..Advice::new(text) }];

    // What a fork took is in no dump.
    if culprit.is_some_and(|it| it.outcome == Outcome::EndedWithFork) {
        return advice;
    }
    if diagnosis.parts.bytes(&[Part::RubyLive]) >= saves_bytes.unwrap_or(0) / 2
        && !process.dumps.is_empty()
    {
        advice.push(Advice::run(
            "Much of it is in the last dump. To see what it is:",
            format!("heapscope top {path} --by class --retained"),
        ));
    } else if line.is_none() {
        let halfway = saves_bytes.unwrap_or(0) / 2;
        let size = diagnosis.peak_rss_bytes.unwrap_or(0).saturating_sub(halfway) / 1_000_000;
        advice.push(Advice::run(
            "To get the line, and a dump while it is large:",
            format!("heapscope record -o recording --no-trace --dump-at-rss {size}MB -- COMMAND"),
        ));
    }
    advice
}

/// Ruby's own extensions are the least likely.
fn for_native(account: &Account) -> Advice {
    let files = SourceFile::describe_all(account.extensions.clone(), false);
    let stem = |file: &SourceFile| file.path.rsplit('/').next().unwrap_or_default().to_owned();
    let is_plain = |file: &&SourceFile| {
        // What is built into Ruby is listed without a directory.
        file.path.contains('/')
            && !file.path.contains("/enc/")
            && !["objspace.so", "monitor.so"].contains(&&*stem(file))
    };
    let mut extensions = Vec::from_iter(files.iter().filter(is_plain));
    extensions.sort_by_key(|file| {
        (file.package == Package::Ruby && stem(file) != "fiddle.so", stem(file))
    });
    let mut names = Vec::from_iter(extensions.into_iter().take(MOST_EXTENSIONS).map(stem));
    names.dedup();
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

/// With two arenas, about as much stays free as the two with most hold now.
fn for_fragments(free: u64, account: &Account) -> Advice {
    let mut arenas = account.arena_free_bytes.clone();
    arenas.sort_unstable_by(|a, b| b.cmp(a));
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
