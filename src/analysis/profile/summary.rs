//! Sums up a profile: its mode, its numbers of samples, and its busiest methods and gems.

use super::top::{ProfileKey, ProfileTop, Rank};
use crate::profile::Profile;
use crate::util::error::Result;
use crate::util::units;

#[derive(Debug)]
pub struct ProfileSummary {
    pub mode: Option<String>,
    pub mode_in_words: String,
    pub interval: Option<u64>,
    pub runs: u64,
    pub samples: u64,
    pub gc_samples: u64,
    pub missed_samples: u64,
    /// `None` without `raw`.
    pub distinct_stacks: Option<u64>,
    pub methods: ProfileTop,
    pub gems: ProfileTop,
    pub notes: Vec<String>,
}

impl ProfileSummary {
    pub fn of(profile: &Profile) -> Result<Self> {
        const MANY_MISSED: f64 = 0.2;
        let gems = ProfileTop::of(profile, ProfileKey::Gem, Rank::Own)?;
        let mut notes = gems.notes.clone();
        let due = profile.missed_samples.saturating_add(profile.samples);
        let missed = units::ratio(profile.missed_samples, due);
        if missed > MANY_MISSED && profile.mode.as_deref() != Some("object") {
            notes.push("many samples were missed, as happens in long C calls and with `ignore_gc`; what ran then is under-counted".to_owned());
        }
        Ok(Self {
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
