//! What a recording did not capture. A rule cannot pass what it has not seen.

use crate::analysis::curve::swelling;
use crate::recording::{Ending, RecordedProcess, dump_number};
use crate::util::error::Error;
use crate::util::units::bytes;

/// One sentence for each process that the rules saw only part of. `needs_dumps` is false if they
/// read only its log.
pub fn blind_spots(processes: &[&RecordedProcess], needs_dumps: bool) -> Vec<String> {
    let of = |&process: &&RecordedProcess| {
        let lacks_log = || {
            (process.samples().is_empty() && !needs_dumps && process.peak_rss().is_none())
                .then(|| "has no log".to_owned())
        };
        let gap = cut_short(process)
            .or_else(lacks_log)
            .or_else(|| missing_dump(process).filter(|_| needs_dumps))?;
        Some(format!("{} ({}) {gap}", process.path.display(), process.description.title))
    };
    processes.iter().filter_map(of).collect()
}

/// For `processes` of which none has a dump.
pub fn nothing_captured(processes: &[&RecordedProcess]) -> Error {
    let causes = blind_spots(processes, true).into_iter().map(|it| format!("\n  {it}"));
    Error::usage(format!("the recording has no dump to check{}", String::from_iter(causes)))
}

/// The work that was to be measured was not done here, or not to its end.
fn cut_short(process: &RecordedProcess) -> Option<String> {
    Some(match process.description.ending.as_ref()? {
        Ending::Killed => "was killed, as by the OOM killer, or crashed in C".to_owned(),
        Ending::Exception(class) => format!("crashed with {class}"),
        Ending::Exit(status) if *status != 0 => format!("failed with exit status {status}"),
        Ending::Unknown => "ended in a way that could not be noted, as on a full disk".to_owned(),
        Ending::Spring => {
            "only had a Spring server run the command; record with DISABLE_SPRING=1".to_owned()
        }
        _ => return None,
    })
}

fn missing_dump(process: &RecordedProcess) -> Option<String> {
    let (description, last) = (&process.description, process.dumps.last());
    let number = last.and_then(|dump| dump_number(dump));
    if let Some(missed) = description.missed_dumps.last().filter(|it| Some(it.last) > number) {
        return Some(format!("lost its last dump: {}", missed.problem));
    }
    if last.is_none() {
        return match description.ending {
            // It only started another program.
            Some(Ending::Exec) => None,
            _ if description.is_idle => None,
            Some(Ending::Abrupt) => {
                Some("ended by `exit!` with no dump; `record --every` takes some before".to_owned())
            }
            _ => Some("has no dump".to_owned()),
        };
    }
    let (then, most) = swelling(process.samples(), number?)?;
    Some(format!("swelled from {} to {} after its last dump", bytes(then), bytes(most)))
}
