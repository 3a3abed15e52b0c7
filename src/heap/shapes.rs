//! The shape tree of Ruby 3.2 and later, which holds the names of instance variables.

use std::collections::BTreeMap;

use crate::dump::Record;

/// Ruby 4.0 keeps flags above these bits of a shape id, and its previews printed them.
const SHAPE_INDEX_MASK: u32 = 0x7FFFF;

#[derive(Default)]
pub struct Shapes {
    by_id: BTreeMap<u32, Shape>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub id: u32,
    parent: Option<u32>,
    /// The instance variable that this shape adds to its parent.
    pub ivar: Option<Box<str>>,
    pub bytes: u64,
}

impl Shapes {
    #[cold]
    pub(super) fn add(&mut self, record: &Record<'_>) {
        let Some(id) = record.shape_id else { return };
        let ivar = record
            .value
            .filter(|_| record.subtype == b"IVAR")
            .map(|name| name.to_lossy_string().into());
        // A parent is always made before its child, so this also rules out cycles.
        let parent = record.parent_shape_id.filter(|&parent| parent < id);
        self.insert(Shape { id, parent, ivar, bytes: record.memsize });
    }

    pub(super) fn absorb(&mut self, other: Self) {
        other.by_id.into_values().for_each(|shape| self.insert(shape));
    }

    fn insert(&mut self, shape: Shape) {
        if self.by_id.get(&shape.id).is_none_or(|known| shape < *known) {
            self.by_id.insert(shape.id, shape);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Shape> {
        self.by_id.values()
    }

    /// In the order of an object's references.
    pub fn ivars(&self, id: u32) -> Vec<&str> {
        let mut names: Vec<&str> =
            self.lineage(id).filter_map(|shape| shape.ivar.as_deref()).collect();
        names.reverse();
        names
    }

    /// The shape and its ancestors, newest instance variable first.
    pub fn lineage(&self, id: u32) -> impl Iterator<Item = &Shape> {
        let shape = self.by_id.get(&id).or_else(|| self.by_id.get(&(id & SHAPE_INDEX_MASK)));
        std::iter::successors(shape, |shape| self.by_id.get(&shape.parent?))
    }
}
