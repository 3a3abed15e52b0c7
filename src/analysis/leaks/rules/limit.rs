//! A cache that states its limit is bounded, however steadily it is filling.

use super::finding::{Bound, Finding};
use crate::analysis::leaks::facts::{HolderFacts, Limit};

/// Says nothing of a holder that is past the limit, which then cannot be what bounds it.
pub fn judge(holder: &HolderFacts) -> Option<Finding> {
    let is_within = |limit: &Limit| match *limit {
        Limit::Entries { most, used } => used <= most,
        Limit::Bytes { .. } | Limit::Unseen => true,
    };
    holder.limit.filter(is_within).map(|limit| Finding::Bounded(Bound::Limited(limit)))
}
