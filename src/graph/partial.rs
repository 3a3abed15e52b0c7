//! Tells whether part of a dump is missing. If so, an object that no root reaches is not known to be
//! garbage, because its holder may be in the missing part.
//!
//! A doubt is enough here, since it only withholds an answer. Where the roots leave no doubt,
//! `heap/load.rs` has already marked the dump as cut short, which warns and stops `check`.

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
    pub fn liveness(&self, object: ObjectId) -> Liveness {
        match self.rooted() {
            Some(_) if self.is_live(object) => Liveness::Alive(self.retention().retained(object)),
            Some(_) if !self.is_partial() => Liveness::Garbage,
            _ => Liveness::Unknown,
        }
    }

    /// Whether the dump is cut short, has unreadable lines, or lacks records in some other way.
    pub fn is_partial(&self) -> bool {
        self.heap.reading.is_damaged() || self.lacks_records()
    }

    /// Whether the references show that records are missing. That can be so in a file that reads
    /// without error, as after `head` or `grep`.
    pub fn lacks_records(&self) -> bool {
        // Worked out before the cell is entered, for the reason given in `retention_of`.
        let lacks = self.lacks_records.get().copied().unwrap_or_else(|| self.has_loose_ends());
        *self.lacks_records.get_or_init(|| lacks)
    }

    /// Whether many live objects refer to what is not in the dump, an object's references are lost,
    /// or the VM's root, which every Ruby writes, is not in it.
    fn has_loose_ends(&self) -> bool {
        let heap = &self.heap;
        let live = heap.par_objects().filter(|&object| self.is_live(object));
        let from_objects: usize =
            live.map(|it| heap.references_in_place(it).filter(Option::is_none).count()).sum();
        let from_roots: usize = heap.roots.iter().map(|root| root.dangling).sum();
        // Where lines were skipped, one such reference suggests that a skipped line was a record.
        let usual = match heap.reading.skipped_lines {
            0 => USUAL_DANGLING.max(heap.len() / OBJECTS_PER_DANGLING),
            _ => 0,
        };
        from_objects + from_roots > usual
            || heap.has_garbled_record
            || heap.roots.iter().all(|root| root.name != "vm")
    }

    /// The note for a result that rests on what is reachable, if part of the dump is missing.
    pub fn doubt(&self) -> Option<String> {
        let doubt = "part of the dump is missing or unreadable, so what looks like garbage may be alive, and retained sizes may be wrong";
        self.is_partial().then(|| doubt.to_owned())
    }
}
