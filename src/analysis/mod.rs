//! One file or folder for each question that a user can ask. Each returns plain data for `render`.

pub mod browse;
pub mod curve;
pub mod diagnosis;
pub mod diff;
pub mod flame;
pub mod generations;
pub mod inspect;
pub mod judged_recording;
pub mod leaks;
pub mod overview;
pub mod profile;
pub mod recording_overview;
pub mod sampled;
pub mod summary;
pub mod thresholds;
pub mod timeline;
pub mod top;
pub mod trend;
pub mod why;
