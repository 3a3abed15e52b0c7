//! Runs a Ruby program with an agent in it, and takes its dumps and its log.
//! The only code that differs between operating systems is in `system`.

mod agent;
mod crew;
mod findings;
mod orders;
mod process;
mod profiling;
mod recorder;
mod registry;
mod schedule;
mod sharing;
mod signals;
mod snapshot;
mod spool;
mod system;
mod transfer;
mod users;
mod watcher;

pub use profiling::{Captured, Order, Outcome};
pub use recorder::{RecordOptions, record};
pub use schedule::Pace;
pub use snapshot::{Taken, snapshot};
pub use watcher::Watcher;

/// Tells the user of something that does not stop the work.
pub type Announce = fn(&str);
