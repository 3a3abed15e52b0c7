//! Runs the binary as a user would. One test binary, so that everything links once.

mod support;

mod conventions;
mod diff;
mod flame;
mod generations;
mod graph;
mod leaks;
mod profiles;
mod saved_forms;
mod summary;
mod top;
