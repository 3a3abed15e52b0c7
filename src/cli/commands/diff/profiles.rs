//! `diff` of profiles.

use crate::analysis::profile::comparison::{ProfileComparison, Run};
use crate::analysis::profile::focus::Focus;
use crate::cli::output::Output;
use crate::cli::profiles::Profiles;
use crate::input::Reading;
use crate::util::error::Result;

pub fn run(before: Profiles, after: Profiles, focus: &Focus, output: &Output) -> Result<()> {
    let (mut readings, mut notes) = (Vec::new(), Vec::new());
    let before = read_runs(before, focus, &mut readings, &mut notes)?;
    let after = read_runs(after, focus, &mut readings, &mut notes)?;
    let mut comparison = ProfileComparison::of([&before, &after])?;
    comparison.notes.extend(notes);
    output.report(&comparison, &readings)
}

pub fn read_runs(
    profiles: Profiles,
    focus: &Focus,
    readings: &mut Vec<Reading>,
    notes: &mut Vec<String>,
) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for profile in profiles.each(focus) {
        let profile = profile?;
        runs.push(Run::of(&profile));
        readings.extend(profile.readings);
        let fresh: Vec<String> =
            profile.notes.into_iter().filter(|note| !notes.contains(note)).collect();
        notes.extend(fresh);
    }
    Ok(runs)
}
