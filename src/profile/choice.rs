//! Chooses among what some formats keep apart: threads, what a thread was doing, and which of
//! several quantities is counted. A [`Profile`] has only what was chosen.

use std::fmt;

use wildmatch::WildMatch;

use super::model::{Problem, Profile, State};
use crate::input::ProfileFormat;
use crate::util::units::percent;

/// Threads named in a message.
const NAMED_THREADS: usize = 8;

/// What costs memory for each sample, and so is read only when needed.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    pub timeline: bool,
    pub lines: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Names, with `*` as a wildcard.
    pub threads: Vec<String>,
    pub states: Vec<State>,
    /// vernier's sampled allocations, in place of its time.
    pub allocations: bool,
    /// One of a pprof file's sample types.
    pub value: Option<String>,
}

impl Choice {
    pub fn is_empty(&self) -> bool {
        !self.narrows() && !self.allocations && self.value.is_none()
    }

    fn narrows(&self) -> bool {
        !(self.threads.is_empty() && self.states.is_empty())
    }

    pub(super) fn admits_thread(&self, name: &str) -> bool {
        self.threads.is_empty() || self.threads.iter().any(|it| WildMatch::new(it).matches(name))
    }

    pub(super) fn admits_state(&self, state: Option<State>) -> bool {
        self.states.is_empty() || state.is_some_and(|state| self.states.contains(&state))
    }

    /// Refuses what the format does not record.
    pub(super) fn check_format(&self, format: ProfileFormat) -> Result<(), Problem> {
        let is_vernier = format == ProfileFormat::Vernier;
        Err(if !self.states.is_empty() && !is_vernier {
            "--state is for vernier's profiles, which record what each thread was doing; stackprof's cpu mode has only running samples"
        } else if self.allocations && !is_vernier {
            "--allocations is for vernier's profiles; stackprof counts allocations in object mode"
        } else if self.value.is_some() && format != ProfileFormat::Pprof {
            "--value is for pprof files, which can count several things"
        } else {
            return Ok(());
        }
        .to_owned())
    }

    /// Refuses a thread that the profile lacks, and notes how much was left out or could be.
    pub(super) fn account_for(&self, profile: &mut Profile) -> Result<(), Problem> {
        let names = || profile.threads.iter().map(|thread| thread.name.as_str());
        let is_missing = |it: &&String| !names().any(|name| WildMatch::new(it).matches(name));
        if let Some(missing) = self.threads.iter().find(is_missing) {
            let known = Vec::from_iter(names().take(NAMED_THREADS)).join(", ");
            return Err(match profile.threads.len() {
                0 => "--thread needs a profile that names its threads, as vernier's does".into(),
                _ => format!("--thread {missing} matches no thread; it has {known}"),
            });
        }
        let all: u64 = profile.threads.iter().map(|thread| thread.samples).sum();
        let states = profile.threads.iter().filter_map(|thread| thread.by_state);
        let waiting: u64 = states.map(|[_, idle, stalled]| idle + stalled).sum();
        if self.narrows() {
            let share = percent(profile.samples, all);
            profile.notes.push(format!("{self} keeps {share} of the profile; shares are of that"));
        } else if waiting > 0 {
            profile.notes.push(format!(
                "{} of the samples are of threads that were idle or waiting for the GVL; `--state running` leaves those out",
                percent(waiting, all)
            ));
        }
        Ok(())
    }
}

/// The flags that narrow it.
impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let threads = self.threads.iter().map(|name| format!("--thread {name}"));
        let states = self.states.iter().map(|state| format!("--state {}", state.name()));
        formatter.write_str(&Vec::from_iter(threads.chain(states)).join(" "))
    }
}
