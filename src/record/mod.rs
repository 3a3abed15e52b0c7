//! Runs a Ruby program with an agent in it, and takes its dumps and its log.
//!
//! The agent in `agent/` does only what must be done inside Ruby. Everything else is decided and
//! measured here, and `protocol` has all that the two say to each other. `docs/method/architecture.md`
//! has the laws that both obey.

mod agent;
mod attach;
mod bell;
mod crew;
mod disk;
mod dumps;
mod escort;
mod findings;
mod first_look;
mod housekeeping;
mod launch;
mod log;
mod page_faults;
mod process;
mod profiling;
mod protocol;
mod recorder;
mod registry;
mod room;
mod sampling;
mod schedule;
mod signals;
mod snapshot;
mod spool;
mod system;
mod transfer;
mod usage;
mod users;
mod watch_plan;
mod watcher;

pub use attach::{Attachment, Stay, record_running};
pub use disk::{DEFAULT_MAX_BYTES, DiskLimit};
pub use profiling::{Captured, ProfileSettings};
pub use protocol::ProfileOutcome;
pub use recorder::{RecordOptions, record};
pub use schedule::{Pace, USUAL_GAP};
pub use snapshot::{SnapshotOptions, Taken, Way, snapshot};
pub use watcher::Watcher;

/// Tells the user of something that does not stop the work.
pub type Announce = fn(&str);
