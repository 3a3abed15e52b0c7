//! Runs a Ruby program with an agent in it, and takes its dumps and its log.
//! The only code that differs between operating systems is in `system`.

mod agent;
mod crew;
mod process;
mod recorder;
mod registry;
mod signals;
mod snapshot;
mod spool;
mod system;
mod transfer;

pub use recorder::{RecordOptions, record};
pub use snapshot::{Taken, snapshot};

/// Tells the user of something that does not stop the work.
pub type Announce = fn(&str);
