//! One file for each command: its flags, and the wiring of input, analysis and output.

pub mod check;
pub mod diagnose;
pub mod diff;
pub mod export;
pub mod flame;
pub mod generations;
pub mod inspect;
pub mod leaks;
pub mod manual;
pub mod profile;
pub mod query;
pub mod record;
pub mod redact;
pub mod report;
pub mod serve;
pub mod snapshot;
pub mod summary;
pub mod top;
pub mod trend;
pub mod watch;
pub mod why;
