//! Finds memory leaks and slow code in Ruby processes.
//!
//! The supported interface is the command line, so [`run`] is the only public item.
//! `docs/architecture.md` describes the modules, and the order in which they may import each other.

mod analysis;
mod atomic_file;
mod cli;
mod dump;
mod error;
mod gate;
mod gc_log;
mod heap;
mod input;
mod live;
mod profile;
mod query;
mod render;
mod ruby;
mod shell;
mod stable_hash;
mod units;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;
#[cfg(test)]
mod testing;

pub use cli::run;
