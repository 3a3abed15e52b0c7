//! Runs the binary as a user would. One test binary, so that everything links once.

mod cases;
mod chromium;
mod made_up;
mod ruby;
mod support;

mod check;
mod conventions;
mod deployment;
mod diagnose;
mod diff;
mod flame;
mod generations;
mod golden;
mod graph;
mod guest;
mod harmless;
mod history;
mod incomplete;
mod innocent_lines;
mod install;
mod leaks;
mod lifetime;
mod limits;
mod live;
mod logs;
mod page_faults;
mod pages;
mod profile_formats;
mod profiles;
mod profiling;
#[cfg(feature = "sql")]
mod query;
mod recorded_verdicts;
mod redact;
mod released;
mod saved_forms;
mod secrets;
mod starting;
mod stored_dumps;
mod summary;
mod top;
mod trend;
mod vernier;
mod watch;
mod work;
