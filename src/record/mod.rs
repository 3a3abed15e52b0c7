//! The recorder: runs a Ruby program with an agent in it, or attaches to one, and stores its dumps
//! and its log.
//!
//! The agent, in `agent/`, does only what must be done inside Ruby. Everything else is decided and
//! measured here, from outside. `docs/method/recorder.md` explains the method, and
//! `docs/method/architecture.md` has the laws that both obey.
//!
//! From the top down:
//!
//! - `recorder`, `attach`, `snapshot`, `watcher` and `profiling` serve the commands.
//! - `supervisor` looks after all the processes of one `run`, and `process` after one of them.
//! - `schedule`, `headroom` and `disk` decide what is due, and what memory and the disk allow.
//! - `dumps`, `log`, `activity` and `sampling` store what comes from a process.
//! - `protocol` has all that the recorder and the agent say to each other, and `spool` carries it.
//! - `system`, `usage` and `users` deal with the operating system.

mod activity;
mod agent;
mod attach;
mod attached_spool;
mod disk;
mod dumps;
mod first_summary;
mod headroom;
mod launch;
mod log;
mod memory_guard;
mod page_faults;
mod planner;
mod process;
mod profiling;
mod protocol;
mod pruner;
mod recorder;
mod registry;
mod run;
mod sampling;
mod schedule;
mod signals;
mod snapshot;
mod spool;
mod supervisor;
mod system;
mod transfer;
mod usage;
mod users;
mod wakeup;
mod watch_plan;
mod watcher;

pub use attach::{Attachment, Stay, record_running};
pub use disk::{DEFAULT_MAX_BYTES, DiskLimit};
pub use profiling::{Captured, ProfileSettings};
pub use protocol::ProfileOutcome;
pub use recorder::record;
pub use run::RecordOptions;
pub use schedule::{Pace, USUAL_GAP};
pub use snapshot::{SnapshotOptions, Taken, Way, snapshot};
pub use watcher::Watcher;

/// A function that warns the user of something that does not stop the work.
pub type Announce = fn(&str);
