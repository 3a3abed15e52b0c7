//! What runs beside other processes: the recorder with its Ruby agent, snapshots, and the server.
//! The only code that differs between operating systems is in `system`.

mod agent;
mod archive;
mod pauses;
mod process;
mod recorder;
pub mod recording;
mod registry;
mod server;
mod snapshot;
mod spool;
mod system;

pub use recorder::{RecordOptions, record};
pub use server::Server;
pub use snapshot::{Taken, snapshot};

/// Tells the user of something that does not stop the work.
pub type Announce = fn(&str);
