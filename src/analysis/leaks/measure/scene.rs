//! All that is known of the newest dump.

use super::families::Families;
use super::timeline::Timeline;
use crate::graph::{Graph, Retention};
use crate::heap::Heap;
use crate::select::naming::Namer;

pub struct Scene<'a> {
    pub heap: &'a Heap,
    pub graph: &'a Graph,
    pub retention: &'a Retention,
    pub namer: &'a Namer<'a>,
    pub families: &'a Families<'a>,
    /// `None` without tracing.
    pub timeline: Option<&'a Timeline>,
}
