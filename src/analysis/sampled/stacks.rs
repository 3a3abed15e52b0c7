//! Turns a snapshot of the allocation sampler into a [`Profile`] whose weights are live bytes, so
//! that the commands for profiles, such as `top` and `flame`, work on memory too.

use super::{AGENT, library_name};
use crate::analysis::flame::Flame;
use crate::analysis::profile::flame::{self, FlameOptions};
use crate::profile::{self, Choice, MemoryStep, Profile, ReadOptions};
use crate::recording::{Moment, Owner, RecordedProcess, Site};
use crate::ruby::Frame;
use crate::util::error::{Error, Result};
use crate::util::units::{bytes, clock_time};

const NO_SAMPLES: &str =
    "it has no samples of memory; `heapscope record --no-trace --watch` takes those";

/// Which of the sampler's snapshots to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    /// The one with the most live memory.
    Peak,
    /// The last one.
    End,
}

/// What the profile is for, which decides how its frames are named and which are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// For a table. A frame is just called `perform`, since the table has a column for the file. No
    /// frames are added for the library or for garbage, so the innermost is a line of Ruby.
    Table,
    /// For another tool. A frame is called `perform digest_job.rb:9`.
    Export,
    /// For a flame graph. Frames are named as for `Export`, but the gems' and Ruby's frames that
    /// lead to the application's innermost frame are left out.
    Picture,
}

/// The live memory of `process` as a profile. The request or job is the outermost frame of a stack.
/// Except in a table, the library and `(garbage)` are added as the innermost.
pub fn profile_at(
    process: &RecordedProcess,
    at: At,
    purpose: Purpose,
    options: ReadOptions,
    choice: &Choice,
) -> Result<Profile> {
    let path = process.path.to_string_lossy();
    let sampled = process.sampled.as_ref().ok_or_else(|| Error::input(&path, NO_SAMPLES))?;
    let (moment, rss, when) = match at {
        At::Peak => (&sampled.peak, process.peak_rss(), "peak"),
        At::End => (&sampled.end, process.last_rss(), "end"),
    };
    let owners = moment.owners(|_| false);
    let stacks =
        moment.sites.iter().map(|site| (stack_of(moment, &owners, site, purpose), site.bytes()));
    let mut profile = profile::of_memory(&path, stacks, options, choice)?;
    profile.mode = Some(format!("{} at the {when}", profile::LIVE_MEMORY));
    let rss = rss.map(|it| format!(", where RSS was {}", bytes(it))).unwrap_or_default();
    profile.notes.push(format!(
        "{path} at its {when}, {}: the samples explain {}{rss}",
        clock_time(moment.time_ms),
        bytes(moment.bytes())
    ));
    Ok(profile)
}

/// The flame graph of the live memory at the peak. `None` if the sampler did not run.
pub fn flame_at_peak(process: &RecordedProcess, full_paths: bool) -> Option<Flame> {
    let profile =
        profile_at(process, At::Peak, Purpose::Picture, ReadOptions::default(), &Choice::default());
    let options =
        FlameOptions { smallest_fraction: Some(Flame::SMALLEST_DRAWN), ..FlameOptions::default() };
    flame::of(Profile::merged([profile], false, full_paths).ok()?, options).ok()
}

/// The frames of one site's stack, outermost first. `owners` says whose code each frame of `moment`
/// is.
fn stack_of<'a>(
    moment: &'a Moment,
    owners: &[Owner],
    site: &Site,
    purpose: Purpose,
) -> Vec<MemoryStep<'a>> {
    let origin = &site.origin;
    let pseudo_frame = |name: String| MemoryStep { name, path: None, line: 0 };
    let mut frames = Vec::new();
    if purpose != Purpose::Table {
        frames.extend(origin.is_garbage.then(|| pseudo_frame("(garbage)".to_owned())));
        frames.extend(library_name(&origin.library, &origin.extension).map(pseudo_frame));
    }
    let mut least_owner = Owner::Ruby;
    for at in moment.frames_of(origin.stack) {
        if owners[at] >= least_owner && owners[at] != Owner::Agent {
            frames.push(named_frame(&moment.frames[at], purpose));
        }
        if owners[at] == Owner::App && purpose == Purpose::Picture {
            least_owner = Owner::App;
        }
    }
    frames.extend(origin.work.clone().map(pseudo_frame));
    if moment.frames_of(origin.stack).map(|at| owners[at]).max() == Some(Owner::Agent) {
        frames = vec![pseudo_frame(AGENT.to_owned())];
    } else if frames.is_empty() {
        frames.push(pseudo_frame("(Ruby itself)".to_owned()));
    }
    frames.reverse();
    frames
}

fn named_frame(frame: &Frame, purpose: Purpose) -> MemoryStep<'_> {
    let (method, file) =
        (frame.method.as_deref().unwrap_or_default(), frame.file.rsplit('/').next());
    let name = match purpose {
        Purpose::Table => method.to_owned(),
        _ => format!("{method} {}:{}", file.unwrap_or_default(), frame.line),
    };
    MemoryStep { name, path: Some(&frame.file), line: frame.line }
}
