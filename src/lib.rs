//! Finds memory leaks and slow code in Ruby processes.
//!
//! The supported interface is the command line, so [`run`] is the only public item.
//! `docs/architecture.md` describes the modules; each imports only from those before it in
//! the order `input`, `ruby`, `dump`, `heap`, `profile`, `analysis`, `render`, `cli`.

mod analysis;
mod cli;
mod dump;
mod error;
mod heap;
mod input;
mod profile;
mod render;
mod ruby;
mod stable_hash;
mod units;

#[cfg(test)]
mod testing;

pub use cli::run;
