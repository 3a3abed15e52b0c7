//! Answers `heapscope summary` on a profile: how it was sampled, and its busiest lines of the
//! application, methods, gems and threads.

use super::focus::Focus;
use super::top::{ProfileKey, ProfileTop, Rank};
use crate::profile::{Profile, ThreadSamples};
use crate::util::error::Result;
use crate::util::order::Ordered;
use crate::util::units;

#[derive(Debug)]
pub struct ProfileSummary {
    pub mode: Option<String>,
    pub mode_in_words: String,
    pub interval: Option<u64>,
    /// How many profiles were merged.
    pub runs: u64,
    pub samples: u64,
    pub gc_samples: u64,
    /// The samples that were due, but that the profiler could not take.
    pub missed_samples: u64,
    /// The number of different stacks. `None` if the profile has no stacks, as without stackprof's
    /// `raw: true`.
    pub distinct_stacks: Option<u64>,
    /// The threads, the one with most samples first.
    pub threads: Vec<ThreadSamples>,
    /// The application's lines, or its methods if lines are not known. Each is charged with the
    /// time of the libraries that it calls.
    pub app: Option<ProfileTop>,
    pub methods: ProfileTop,
    pub gems: ProfileTop,
    pub notes: Vec<String>,
}

impl ProfileSummary {
    pub fn of(profile: &Profile) -> Result<Self> {
        // Above this share of missed samples, the user is warned.
        const MANY_MISSED: f64 = 0.2;
        let gems = ProfileTop::of(profile, ProfileKey::Gem, Rank::Own)?;
        let mut notes = gems.notes.clone();
        let due = profile.missed_samples.saturating_add(profile.samples);
        let missed = units::ratio(profile.missed_samples, due);
        if missed > MANY_MISSED && profile.mode.as_deref() != Some("object") {
            notes.push("many samples were missed, as happens in long C calls and with `ignore_gc`; what ran then is under-counted".to_owned());
        }
        let app = application_view(profile);
        let more = app.iter().flat_map(|it| &it.notes).filter(|it| !profile.notes.contains(it));
        notes.extend(more.cloned());
        let mut threads = profile.threads.clone();
        threads.order_by_key(|thread| std::cmp::Reverse(thread.samples));
        Ok(Self {
            app,
            threads,
            mode: profile.mode.clone(),
            mode_in_words: profile.mode_in_words(),
            interval: profile.interval,
            runs: profile.runs,
            samples: profile.samples,
            gc_samples: profile.gc_samples,
            missed_samples: profile.missed_samples,
            distinct_stacks: profile.has_stacks().then(|| profile.stacks.sampled().count() as u64),
            methods: ProfileTop::of(profile, ProfileKey::Method, Rank::Own)?,
            gems,
            notes,
        })
    }
}

/// The profile as `--gem app` shows it. `None` if it has no stacks, or the application is in none.
fn application_view(profile: &Profile) -> Option<ProfileTop> {
    let charged = Focus::of_gem("app").apply(profile.clone()).ok()?;
    let by = |key| ProfileTop::of(&charged, key, Rank::Own).ok();
    by(ProfileKey::Line).or_else(|| by(ProfileKey::Method)).filter(|top| !top.rows.is_empty())
}
