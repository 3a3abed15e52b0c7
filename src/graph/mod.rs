//! What the references of a heap imply: which objects are alive, by what path, and what each retains.
//!
//! An analysis takes a [`Graph`] and asks it. `roles` says what part an object plays, and `reach` has
//! the paths, which `search` finds when the graph is made. `waves` lets all threads go down those paths.
//! Retained sizes take longer, so `dominators` and `retention` work them out only when they are first
//! needed. `trie` merges paths that read alike.
//! `levels` finds the holders that are as good as the one on an object's path, and `partial` tells
//! whether enough of the dump is there to call anything garbage.

pub mod columns;
mod dominators;
mod finalizers;
mod levels;
mod object_set;
mod partial;
mod reach;
mod retention;
mod roles;
mod search;
mod trie;
mod waves;

use std::sync::OnceLock;

use rayon::prelude::*;

pub use levels::Levels;
pub use object_set::put_in_file_order;
pub use partial::Liveness;
pub use reach::has_roots;
pub use retention::{Retention, Subtree};
pub use roles::{Role, is_collection_class};
pub use trie::{Landing, Node, NodeId, Trie};
pub use waves::Wave;

use crate::heap::{Heap, KindId, ObjectId, PerId};
use crate::util::error::{Error, Result};
use dominators::Skeleton;

pub struct Graph {
    pub heap: Heap,
    roles: PerId<KindId, Role>,
    singletons: roles::Singletons,
    reach: reach::Reach,
    retention: OnceLock<Retention>,
    lacks_records: OnceLock<bool>,
}

impl Graph {
    pub fn new(heap: Heap) -> Self {
        let roles = roles::by_kind(&heap);
        let (reach, singletons) =
            rayon::join(|| reach::Reach::new(&heap, &roles), || roles::singletons(&heap));
        Self {
            heap,
            roles,
            singletons,
            reach,
            retention: OnceLock::new(),
            lacks_records: OnceLock::new(),
        }
    }

    /// `None` for a dump without roots, in which paths and retained sizes mean nothing.
    pub fn rooted(&self) -> Option<&Self> {
        has_roots(&self.heap).then_some(self)
    }

    /// `question` is what needs the roots, for the error if there are none.
    pub fn require_roots(&self, question: &str) -> Result<&Self> {
        let problem = format!(
            "this dump has no roots (was it taken with `since:`?), so it cannot tell {question}; \
             take a whole dump, or use `generations`, `top` and `inspect`, which need none"
        );
        self.rooted().ok_or_else(|| Error::input(&self.heap.reading.path, problem))
    }

    /// Ask once before asking from several threads, or each of them works it out.
    #[inline]
    pub fn retention(&self) -> &Retention {
        self.retention.get().unwrap_or_else(|| self.retention_of(Skeleton::of(self)))
    }

    /// Gives the retention and the result of `other_work`, which must not ask for it. The middle of
    /// working it out is a job for one thread, so that is when the other threads get that work.
    pub fn retention_beside<T: Send>(
        &self,
        other_work: impl FnOnce() -> T + Send,
    ) -> (&Retention, T) {
        if let Some(retention) = self.retention.get() {
            return (retention, other_work());
        }
        let skeleton = Skeleton::of(self);
        rayon::join(|| self.retention_of(skeleton), other_work)
    }

    fn retention_of(&self, skeleton: Skeleton<'_>) -> &Retention {
        // Made outside the cell: a thread that waits for rayon inside it may take up another task
        // that asks again, and would then wait for itself.
        let retention = Retention::new(self, skeleton);
        self.retention.get_or_init(|| retention)
    }

    /// The objects that have an edge to `object`. An index would cost more than this search.
    pub fn referrers(&self, object: ObjectId) -> Vec<ObjectId> {
        let heap = &self.heap;
        let refers = |&holder: &ObjectId| {
            heap.reference_slots(holder).contains(&object) || heap.class_of(holder) == Some(object)
        };
        heap.par_objects().filter(refers).collect()
    }
}

#[cfg(test)]
mod tests;
