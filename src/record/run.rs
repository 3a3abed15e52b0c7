//! One run of the recorder: its options, and what must be in place before any agent starts.
//!
//! `recorder` prepares a [`Run`] for a command, and `attach` for a process that is already running.
//! The `supervisor` and each `process` then read it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use super::attached_spool::AttachedSpool;
use super::disk::{Budget, DiskLimit};
use super::protocol::{Config, ProfileOrder};
use super::registry::Registration;
use super::schedule::Pace;
use super::spool::Spool;
use super::wakeup::Wakeup;
use super::{Announce, agent, sampling};
use crate::dump::StringKey;
use crate::recording;
use crate::util::error::{Error, Result};

/// The settings of one run, from the command line.
pub struct RecordOptions {
    /// The recording's directory.
    pub directory: PathBuf,
    pub pace: Pace,
    /// How many dumps to keep of each process. `None` keeps all.
    pub keep: Option<NonZeroUsize>,
    pub disk_limit: Option<DiskLimit>,
    /// Whether to turn on Ruby's allocation tracing.
    pub trace: bool,
    /// Whether dumps are written by a fork.
    pub fork: bool,
    /// Whether to plan watches after dumps that show growth.
    pub watch: bool,
    /// Whether to sample allocations.
    pub sampler: bool,
    /// Whether dumps keep the contents of strings.
    pub keeps_strings: bool,
    /// Whether to refuse to run a command that cannot be recorded.
    pub is_strict: bool,
    /// The RSS in bytes at which a process is dumped.
    pub dump_at_rss: Option<u64>,
    /// For `heapscope profile -- COMMAND`.
    pub profile: Option<ProfileOrder>,
    pub warn: Announce,
}

impl RecordOptions {
    /// The settings for a recording that only serves one `snapshot` or `profile`. It is untraced,
    /// and dumped only on request.
    pub(super) fn temporary(directory: PathBuf, warn: Announce) -> Self {
        Self {
            directory,
            pace: Pace::OnRequest,
            keep: None,
            disk_limit: None,
            trace: false,
            fork: true,
            watch: false,
            sampler: false,
            keeps_strings: false,
            is_strict: true,
            dump_at_rss: None,
            profile: None,
            warn,
        }
    }
}

/// One start of the recorder, with what all of its processes share.
pub(super) struct Run<'a> {
    pub options: &'a RecordOptions,
    /// When it began, in Unix milliseconds.
    pub began_ms: u64,
    /// The key that hashes the contents of strings. The whole run uses one, so that equal strings
    /// stay equal in all of its dumps.
    pub string_key: StringKey,
    pub spool: Spool,
    /// `None` if the recording's size is not limited.
    pub budget: Option<Arc<Budget>>,
    pub agent_directory: PathBuf,
    /// `None` if it could not be made, in which case other commands cannot find this run.
    registration: Option<Registration>,
}

impl<'a> Run<'a> {
    /// Sets up everything that must exist before an agent starts. `attached` is the spool for a
    /// process that is already running.
    pub fn prepare(
        options: &'a RecordOptions,
        attached: Option<&AttachedSpool>,
    ) -> Result<(Self, Wakeup)> {
        let (directory, began_ms) = (&options.directory, recording::unix_ms());
        let unwritable = |source| Error::Write { path: directory.display().to_string(), source };
        // A run that cannot be recorded is noted as such. Otherwise `check` would judge the
        // previous run, and might pass.
        let note_unrecorded = |_: &Error| recording::note_unrecorded_run(directory, began_ms);

        let config = Config {
            trace: options.trace,
            watch: options.watch,
            sample_bytes: options.sampler.then(|| sampling::interval_bytes(options.warn)).flatten(),
            filters: sampling::own_filters(),
            pid_namespace: attached
                .and_then(|it| it.view.pid_namespace.clone())
                .or_else(|| std::fs::read_link("/proc/self/ns/pid").ok()),
            profile: options.profile.clone(),
        };
        let spool = Spool::claim(directory, &config, attached.map(|it| it.path.as_path()))
            .map_err(unwritable)
            .inspect_err(note_unrecorded)?;
        check_earlier_runs(options, &spool)?;
        recording::begin_run(directory, began_ms).inspect_err(note_unrecorded)?;

        let agent_directory = attached.map_or_else(agent::install, |it| Ok(it.path.clone())).map_err(|error| {
            Error::usage(format!(
                "cannot put the agent anywhere: {error}; set XDG_CACHE_HOME to a writable directory"
            ))
        })?;
        let wakeup = Wakeup::install(&spool.path).map_err(unwritable)?;
        let string_key = StringKey::random().map_err(unwritable)?;
        let registration = Registration::new(&spool.path)
            .inspect_err(|error| (options.warn)(&format!("`snapshot` will not work: {error}")))
            .ok();
        let budget = options.disk_limit.map(|limit| Arc::new(Budget::new(directory, limit)));
        let run =
            Self { options, began_ms, string_key, spool, budget, agent_directory, registration };
        Ok((run, wakeup))
    }

    /// Puts back the agent's files and the registration if something has deleted them.
    pub fn restore_files(&self) {
        agent::restore(&self.agent_directory);
        self.registration.iter().for_each(|it| it.restore(&self.spool.path));
        self.tell_of_other_namespace();
    }

    /// Warns if an agent has left word that it stayed off in another PID namespace.
    pub fn tell_of_other_namespace(&self) {
        if std::fs::remove_file(self.spool.path.join("other-namespace")).is_ok() {
            (self.options.warn)(
                "a Ruby process in a PID namespace of its own is not recorded; run heapscope inside that namespace",
            );
        }
    }
}

/// Warns if another run has left the recording in doubt, or under `--strict` refuses to go on.
fn check_earlier_runs(options: &RecordOptions, spool: &Spool) -> Result<()> {
    let directory = &options.directory;
    let mut troubles = Vec::new();
    if spool.overlaps {
        troubles.push("another `heapscope record` is still writing there");
    }
    if recording::has_lost_marker(directory) {
        troubles.push("its recording.json is empty or cut short, as after a full disk");
    }
    for trouble in troubles {
        if options.is_strict {
            let problem = format!("{trouble}; without --strict, the run is recorded anyway");
            return Err(Error::input(&directory.to_string_lossy(), problem));
        }
        (options.warn)(&format!("{}: {trouble}; this run is now its latest", directory.display()));
    }
    Ok(())
}
