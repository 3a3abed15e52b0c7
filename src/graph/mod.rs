//! What the references of a heap imply: which objects are alive, and what each retains.

mod dominators;
mod finalizers;
mod object_set;
mod reach;
mod retention;
mod roles;

pub use reach::Reach;
pub use retention::{Retention, Subtree};
pub use roles::{Role, Roles};
