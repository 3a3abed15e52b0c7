//! What a page shows of a recording, apart from the heap of its worst process, which is in `overview`.

use super::diagnosis::Diagnosis;
use super::flame::Flame;
use super::judged_recording::JudgedRecording;
use super::sampled::flame_at_peak;
use super::timeline::Timeline;
use super::trend::Trend;

pub struct RecordingOverview {
    pub diagnosis: Diagnosis,
    /// Of all the processes.
    pub timeline: Timeline,
    /// Of the worst process.
    pub trend: Trend,
    /// What filled the worst process at its peak. `None` if the sampler did not run in it.
    pub peak: Option<Flame>,
}

impl RecordingOverview {
    pub fn of(recording: JudgedRecording, full_paths: bool) -> Self {
        Self {
            timeline: Timeline::of(&recording),
            trend: recording.trend(),
            peak: flame_at_peak(&recording.processes[0].recorded, full_paths),
            diagnosis: recording.into_diagnosis(),
        }
    }
}
