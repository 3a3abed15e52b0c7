//! Clears a cache that states its limit, such as one with `@max_size = 1000`, however steadily it
//! is filling. `measure/marks.rs` finds the limit.

use super::finding::{Bound, Finding};
use crate::analysis::leaks::facts::{HolderFacts, Limit};

/// Does not apply to a holder with more entries than the limit, since that number evidently does
/// not bound it.
pub fn judge(holder: &HolderFacts) -> Option<Finding> {
    match holder.limit? {
        Limit::Entries { most, used } if used > most => None,
        limit => Some(Finding::Bounded(Bound::Limited(limit))),
    }
}
