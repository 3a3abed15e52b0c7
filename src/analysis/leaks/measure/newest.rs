//! Bundles the newest dump with what has been worked out from it, so that it can be passed as one
//! argument.

use super::families::Families;
use super::timeline::Timeline;
use crate::graph::{Graph, Retention};
use crate::heap::Heap;
use crate::select::naming::Namer;

/// The newest dump of a process, which is the only one that is in memory as a whole.
pub struct NewestDump<'a> {
    pub heap: &'a Heap,
    pub graph: &'a Graph,
    /// The dominator tree, which says what would be freed with each object.
    pub retention: &'a Retention,
    pub namer: &'a Namer<'a>,
    pub families: &'a Families<'a>,
    /// `None` without tracing, and if tracing was lost during the series.
    pub timeline: Option<&'a Timeline>,
}
