//! The analyses, with one file or folder for each question that a user can ask.
//!
//! An analysis reads a heap, a profile, a log or a recording, makes every decision about it, and
//! returns plain data. `render` only prints that data, and `gate` compares it with budgets. `curve`
//! and `thresholds` answer no question themselves: they hold the tests for growth and the numbers
//! that the analyses share.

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
