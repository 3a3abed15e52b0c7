//! Every object of a dump, as columns. Objects are numbered in the order of the file.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::addresses::AddressIndex;
use super::catalog::{Catalog, Kind, Origin, Site};
use super::census::Entry;
use super::ids::{Id, KindId, ObjectId, OriginId, PerId};
use super::rows::Rows;
use super::strings::{StringValue, Strings};
use super::tally::Tally;
use super::variables::Variables;
use super::version::RubyVersion;
use crate::dump::{Address, RecordType};
use crate::input::Reading;

pub struct Heap {
    pub catalog: Catalog,
    pub reading: Reading,
    /// Whether an object's record could be read only in part, so that its references may be lost.
    pub has_garbled_record: bool,
    pub ruby: RubyVersion,
    /// Sorted by name, and each name once. Empty for a `since:` dump.
    pub roots: Vec<Root>,
    /// The free slots of a `full: true` dump, by slot size and address of their 16 KiB block.
    pub free_slots: FxHashMap<(Option<u32>, Address), u64>,
    /// The record that `LoadOptions::keep_record` asked for, as it stands in the dump.
    pub kept_record: Option<String>,
    pub variables: Variables,
    pub(super) rows: Rows,
    pub(super) strings: Strings,
    /// Object `i` points at `references[reference_ends[i - 1]..reference_ends[i]]`.
    pub(super) references: Vec<ObjectId>,
    pub(super) reference_ends: Vec<u32>,
    pub class_objects: PerId<KindId, ObjectId>,
    pub(super) index: AddressIndex,
}

pub struct Root {
    pub name: String,
    pub objects: Vec<ObjectId>,
    /// How many more addresses the root lists than the dump has objects for.
    pub dangling: usize,
}

impl Heap {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn objects(&self) -> impl DoubleEndedIterator<Item = ObjectId> + use<> {
        (0..self.len()).map(ObjectId::from_index)
    }

    pub fn par_objects(&self) -> impl IndexedParallelIterator<Item = ObjectId> + use<> {
        (0..self.len()).into_par_iter().map(ObjectId::from_index)
    }

    pub fn find(&self, address: Address) -> Option<ObjectId> {
        self.index.find(address)
    }

    pub fn address(&self, object: ObjectId) -> Address {
        self.index.addresses.get(object)
    }

    #[inline(always)]
    pub fn bytes(&self, object: ObjectId) -> u64 {
        self.rows.size(object)
    }

    /// For [`super::read_ahead`]: one load, which brings in size, generation, origin and kind.
    #[inline(always)]
    pub fn touch(&self, object: ObjectId) -> usize {
        self.rows.touch(object).into()
    }

    #[inline(always)]
    pub fn generation(&self, object: ObjectId) -> Option<u32> {
        self.rows.generation(object)
    }

    /// An array's elements, a hash's entries or a string's bytes.
    #[inline(always)]
    pub fn length(&self, object: ObjectId) -> Option<u64> {
        self.rows.length(object)
    }

    #[inline(always)]
    pub fn origin_id(&self, object: ObjectId) -> OriginId {
        self.rows.origin(object)
    }

    #[inline(always)]
    pub fn origin(&self, object: ObjectId) -> &Origin {
        &self.catalog.origins[self.origin_id(object)]
    }

    pub fn site(&self, object: ObjectId) -> Option<Site> {
        self.catalog.site(self.origin(object))
    }

    #[inline(always)]
    pub fn kind_id(&self, object: ObjectId) -> KindId {
        self.rows.kind(object)
    }

    #[inline(always)]
    pub fn kind(&self, object: ObjectId) -> &Kind {
        &self.catalog.kinds[self.kind_id(object)]
    }

    #[inline(always)]
    pub fn record_type(&self, object: ObjectId) -> RecordType {
        self.kind(object).record_type
    }

    #[inline(always)]
    pub fn entry(&self, object: ObjectId) -> Entry {
        Entry {
            origin: self.origin_id(object),
            kind: self.kind_id(object),
            generation: self.generation(object),
            tally: Tally::one(self.bytes(object)),
        }
    }

    /// The object's class, which the collector marks but the dump leaves out of `references`.
    #[inline(always)]
    pub fn class_of(&self, object: ObjectId) -> Option<ObjectId> {
        self.class_objects[self.kind_id(object)].some()
    }

    /// In the dump's order, with [`ObjectId::NONE`] for each that dangles.
    #[inline(always)]
    pub fn reference_slots(&self, object: ObjectId) -> &[ObjectId] {
        let ends = &self.reference_ends;
        let start = object.index().checked_sub(1).map_or(0, |previous| ends[previous]);
        &self.references[start as usize..ends[object.index()] as usize]
    }

    /// In the dump's order, without those that dangle.
    #[inline(always)]
    pub fn references(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> + '_ {
        self.reference_slots(object).iter().filter_map(|target| target.some())
    }

    /// In the dump's order, with `None` for each that dangles.
    pub fn references_in_place(
        &self,
        object: ObjectId,
    ) -> impl ExactSizeIterator<Item = Option<ObjectId>> + '_ {
        self.reference_slots(object).iter().map(|target| target.some())
    }

    /// The references and then the class: all that the object keeps alive.
    #[inline(always)]
    pub fn edges(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> + '_ {
        self.references(object).chain(self.class_of(object))
    }

    /// The size of the allocation tracer's own table.
    pub fn tracer_bytes(&self) -> u64 {
        let is_tracer = self.catalog.kinds.map(Kind::is_allocation_tracer);
        self.par_objects()
            .filter(|&object| is_tracer[self.kind_id(object)])
            .map(|object| self.bytes(object))
            .sum()
    }

    /// The contents, if loaded and in the dump. A shared string has those of its root.
    pub fn string(&self, object: ObjectId) -> Option<StringValue<'_>> {
        self.strings.get(self.string_root(object).unwrap_or(object))
    }

    /// The string whose bytes a shared string uses. Instance variables would come before it.
    pub fn string_root(&self, object: ObjectId) -> Option<ObjectId> {
        let is_string = |&object: &ObjectId| self.record_type(object) == RecordType::String;
        let is_shared = is_string(&object) && self.kind(object).shared;
        self.reference_slots(object).last().filter(|_| is_shared)?.some().filter(is_string)
    }
}
