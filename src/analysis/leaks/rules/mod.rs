//! The second stage: each rule says what one kind of evidence means for one holder.

pub mod ages;
pub mod eviction;
pub mod growth;
pub mod in_place;
pub mod outlook;
