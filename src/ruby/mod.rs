//! Interprets Ruby's paths and names: gems, application roots, class names and source files.

mod app_root;
pub mod caches;
mod calls;
mod candidates;
mod checkout;
mod class_name;
mod clue;
mod frame;
pub mod known;
mod source_file;
mod source_text;
mod sources;
mod syntax;
mod writes;

pub use calls::Receiver;
pub use candidates::Candidate;
pub use checkout::Checkout;
pub use class_name::without_addresses;
pub use clue::{Clue, ClueKind};
pub use frame::Frame;
pub use source_file::{Package, SourceFile};
pub use source_text::{SourceRoot, SourceRoots};
pub use sources::Sources;
