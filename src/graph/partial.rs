//! Tells whether part of a dump is missing. If so, an object that no root reaches is not known to be
//! garbage, because its holder may be in the missing part.

use rayon::prelude::*;

use super::Graph;
use crate::heap::{ObjectId, Tally};

/// Whole dumps also have a few references to objects that they do not list: at most 14 in the
/// fixtures, which cover Ruby 2.3 to 4.0. One that is cut in half has thousands.
const USUAL_DANGLING: usize = 20;
/// A large heap is allowed one such reference for this many objects.
const OBJECTS_PER_DANGLING: usize = 1_000;

/// What a dump says about whether an object will survive the next collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    /// A root reaches it. The tally is what it retains.
    Alive(Tally),
    Garbage,
    /// The dump has no roots, or no root reaches the object and part of the dump is missing.
    Unknown,
}

impl Liveness {
    /// `is_partial` is [`Graph::is_partial`], which is too slow to ask for each object.
    pub fn of(graph: &Graph, object: ObjectId, is_partial: bool) -> Self {
        match graph.rooted() {
            Some(_) if graph.is_live(object) => Self::Alive(graph.retention().retained(object)),
            Some(_) if !is_partial => Self::Garbage,
            _ => Self::Unknown,
        }
    }

    /// Garbage retains nothing.
    pub fn retained(self) -> Option<Tally> {
        match self {
            Self::Alive(retained) => Some(retained),
            Self::Garbage => Some(Tally::default()),
            Self::Unknown => None,
        }
    }
}

impl Graph {
    /// Whether the dump is cut short, has unreadable lines, or lacks records in some other way.
    pub fn is_partial(&self) -> bool {
        self.heap.reading.is_damaged() || self.lacks_records()
    }

    /// Whether records are missing from a file that reads without error, as after `head` or `grep`.
    ///
    /// That shows as live objects that refer to what is not there, or as the lack of the VM's root,
    /// which every Ruby writes.
    pub fn lacks_records(&self) -> bool {
        let heap = &self.heap;
        let live = heap.par_objects().filter(|&object| self.is_live(object));
        let from_objects: usize =
            live.map(|it| heap.references_in_place(it).filter(Option::is_none).count()).sum();
        let from_roots: usize = heap.roots.iter().map(|root| root.dangling).sum();
        from_objects + from_roots > USUAL_DANGLING.max(heap.len() / OBJECTS_PER_DANGLING)
            || heap.roots.iter().all(|root| root.name != "vm")
    }

    /// The note for a result that rests on what is reachable, if part of the dump is missing.
    pub fn doubt(&self) -> Option<String> {
        let doubt = "part of the dump is missing, so what looks like garbage may be alive, and retained sizes may be wrong";
        self.is_partial().then(|| doubt.to_owned())
    }
}
