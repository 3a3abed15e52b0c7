//! Small tools that know nothing of Ruby: errors, units, hashes, and files that appear whole.

pub mod atomic_file;
pub mod error;
pub mod shell;
pub mod stable_hash;
pub mod units;
