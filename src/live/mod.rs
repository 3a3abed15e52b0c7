//! Gets dumps from running processes: the recorder with its Ruby agent, and snapshots. The only
//! code that differs between operating systems is in `system`.

mod agent;
mod archive;
mod process;
mod recorder;
pub mod recording;
mod registry;
mod snapshot;
mod spool;
mod system;

pub use recorder::{RecordOptions, record};
pub use snapshot::{Taken, snapshot};

/// Tells the user of something that does not stop the work.
pub type Announce = fn(&str);
