//! Decides what follows from a finished verdict: which command the user should run next, and which
//! holders are still worth a mention beside the suspects. The text, JSON and HTML reports all ask
//! here.

use super::{Doubt, Growth, Leaks, Proof, Suspect, Verdict};
use crate::util::shell;

/// The holders that may leak, to list in addition to the suspects. This is empty unless the verdict
/// is a leak, since otherwise they are the suspects themselves.
pub fn undecided_besides(leaks: &Leaks) -> &[Suspect] {
    if leaks.verdict == Verdict::Leak { &leaks.undecided } else { &[] }
}

/// What the user should do next: a sentence, and the command that it introduces. `None` if there is
/// nothing to suggest.
pub fn next_step(leaks: &Leaks) -> Option<(String, String)> {
    let dumps: Vec<String> = leaks.dumps.iter().map(|path| shell::word(path)).collect();
    let Some(newest) = dumps.last() else {
        let command = format!("heapscope diagnose {}", shell::word(leaks.recording.as_ref()?));
        return Some(("Its log needs no dump:".to_owned(), command));
    };
    let (advice, command) = match (leaks.verdict, leaks.doubt) {
        (Verdict::None, _) => {
            let recording = leaks.native_growth.and(leaks.recording.as_ref())?;
            (
                "Suspect a C extension, malloc's fragments or the JIT. To see which:",
                format!("heapscope diagnose {}", shell::word(recording)),
            )
        }
        (Verdict::Leak, _) if leaks.recording.is_some() && would_watch_help(leaks) => (
            "To see which line stores them, record with --watch, or while the process runs:",
            "heapscope watch PID".to_owned(),
        ),
        (Verdict::Leak, _) => {
            let example = leaks.leaks.first()?.example.as_ref()?.0.address;
            let command = format!("heapscope inspect {newest} {example}");
            ("To look at one of the leaked objects:", command)
        }
        (_, Some(Doubt::NoRoots | Doubt::Damaged)) => (
            "Take a whole dump with ObjectSpace.dump_all(output: file), close the file, then run:",
            "heapscope leaks whole.json".to_owned(),
        ),
        (_, Some(Doubt::Shrinking)) => {
            let reversed: Vec<&str> = dumps.iter().rev().map(String::as_str).collect();
            let command = format!("heapscope leaks {}", reversed.join(" "));
            ("If they were given newest first, run:", command)
        }
        (_, Some(Doubt::Unexplained { .. } | Doubt::UnexplainedStep { .. })) => {
            ("To see what grew:", format!("heapscope diff {} {newest} --by class", dumps[0]))
        }
        (_, Some(Doubt::Swelled { .. })) if let Some(recording) = &leaks.recording => {
            ("To see what filled it:", format!("heapscope diagnose {}", shell::word(recording)))
        }
        (_, Some(Doubt::ShortVisit)) => (
            "Record it for longer, or see what it has gathered so far:",
            format!("heapscope top {newest} --retained"),
        ),
        _ if let Some(recording) = &leaks.recording => (
            "Record more of the same work, best with an --every that gives three dumps, then run:",
            format!("heapscope leaks {}", shell::word(recording)),
        ),
        _ if dumps.len() == 1 => (
            "Let the same process work, dump it twice more at even intervals, then run:",
            format!("heapscope leaks {newest} second.json third.json"),
        ),
        _ => (
            "Let the same process work, dump it again after the same interval, then run:",
            format!("heapscope leaks {} next.json", dumps.join(" ")),
        ),
    };
    Some((advice.to_owned(), command))
}

/// Whether a watch would add something: none has run, and no line was seen storing into the biggest
/// leak.
fn would_watch_help(leaks: &Leaks) -> bool {
    let is_unseen = |suspect: &Suspect| {
        suspect.watch_target.growth != Growth::Hidden
            && suspect.stores.iter().all(|it| it.proof == Proof::Read)
    };
    !leaks.was_watched && leaks.leaks.first().is_some_and(is_unseen)
}
