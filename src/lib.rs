//! Finds memory leaks and slow code in Ruby processes.
//!
//! The supported interface is the command line, so [`run`] is the only public item.
//! `docs/method/architecture.md` describes the modules, and the order in which they may import each other.

mod analysis;
mod cli;
mod dump;
mod gate;
mod graph;
mod heap;
mod input;
mod memory_log;
mod profile;
mod query;
mod record;
mod recording;
mod render;
mod ruby;
mod select;
mod serve;
mod util;

#[cfg(any(fuzzing, test))]
pub mod fuzzing;
#[cfg(test)]
mod testing;

pub use cli::run;
