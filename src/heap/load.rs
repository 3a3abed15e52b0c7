//! Fills a [`Heap`] from a dump. Threads parse chunks into batches, which are appended in file order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::addresses::{AddressIndex, Addresses, BLOCK_BYTES};
use super::catalog_builder::{CatalogBuilder, OriginKey, Renumbering};
use super::columns::{Heap, Root};
use super::ids::{Id, ObjectId};
use super::references::Unresolved;
use super::rows::Rows;
use super::strings::Strings;
use super::variables::Variables;
use super::version::RubyVersion;
use crate::dump::{self, Address, Detail, Record, RecordType, Visitor};
use crate::input::Source;
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;
use crate::util::units::counted;

/// Leaves room in a `u32` for markers and for the roots of the dominator tree.
const MAX_ROWS: usize = u32::MAX as usize - (1 << 16);
/// Whole dumps of Ruby 2.3 to 4.0 lack none. This leaves a margin for one that is edited by hand.
const MISSING_ROOTS_OF_A_CUT: usize = 20;

#[derive(Clone, Copy, Default)]
pub struct LoadOptions {
    pub full_paths: bool,
    pub strings: bool,
    /// Reads faster, and leaves out most references and lengths.
    pub names_only: bool,
    pub keep_record: Option<Address>,
}

/// Objects whose references are still addresses, and whose origins and kinds are one thread's ids.
#[derive(Default)]
struct Batch {
    addresses: Addresses,
    rows: Rows,
    strings: Strings,
    references: Unresolved,
    reference_ends: Vec<u32>,
    roots: Vec<(String, Vec<Address>)>,
    kept_record: Option<String>,
}

#[derive(Default)]
struct Assembly {
    whole: Batch,
    next_chunk: usize,
    /// Batches that were finished before their turn, with the thread that made each.
    early: BTreeMap<usize, (usize, Batch)>,
    /// For each appended batch, its thread and its number of objects.
    spans: Vec<(usize, usize)>,
    spare: Vec<Batch>,
}

struct Loader<'a> {
    thread: usize,
    options: LoadOptions,
    catalog: CatalogBuilder,
    ruby: RubyVersion,
    has_garbled_record: bool,
    free_slots: FxHashMap<(Option<u32>, Address), u64>,
    batch: Batch,
    /// Of the batch's objects, until the chunk ends.
    origins: Vec<OriginKey>,
    assembly: &'a Mutex<Assembly>,
}

impl Visitor for Loader<'_> {
    #[inline(always)]
    fn visit(&mut self, record: &Record<'_>) {
        let Some((origin, kind)) = self.catalog.describe(record) else {
            return self.visit_non_object(record);
        };
        self.ruby.observe(record);
        self.has_garbled_record |= record.is_garbled;
        let Batch { addresses, rows, strings, references, reference_ends, kept_record, .. } =
            &mut self.batch;
        addresses.push(record.address);
        rows.push(kind, record.generation, record.memsize, record.length);
        self.origins.push(origin);
        references.extend(record.references);
        reference_ends.push(references.len() as u32);
        if self.options.strings {
            strings.push(record);
        }
        if self.options.keep_record == Some(record.address) {
            kept_record.get_or_insert_with(|| String::from_utf8_lossy(record.text).into_owned());
        }
    }

    fn end_chunk(&mut self, index: usize) {
        for (object, origin) in (0..).map(ObjectId).zip(self.origins.drain(..)) {
            self.batch.rows.set_origin(object, self.catalog.origin_id(origin));
        }
        let mut assembly = self.assembly.lock().unwrap_or_else(PoisonError::into_inner);
        assembly.early.insert(index, (self.thread, std::mem::take(&mut self.batch)));
        assembly.append_ready();
        self.batch = assembly.spare.pop().unwrap_or_default();
    }
}

impl Loader<'_> {
    fn visit_non_object(&mut self, record: &Record<'_>) {
        match record.record_type {
            RecordType::Root => {
                let name = String::from_utf8_lossy(record.subtype).into_owned();
                self.batch.roots.push((name, record.references.to_vec()));
            }
            RecordType::FreeSlot => {
                let block = Address(record.address.0 & !(BLOCK_BYTES - 1));
                *self.free_slots.entry((record.slot_size, block)).or_default() += 1;
            }
            _ => {}
        }
    }
}

impl Assembly {
    fn append_ready(&mut self) {
        while let Some((thread, mut batch)) = self.early.remove(&self.next_chunk) {
            self.next_chunk += 1;
            self.spans.push((thread, batch.rows.len()));
            self.whole.append(&mut batch);
            self.spare.push(batch);
        }
    }
}

impl Batch {
    /// Leaves `other` empty, with its storage.
    fn append(&mut self, other: &mut Self) {
        let offset = self.references.len() as u32;
        self.reference_ends
            .extend(other.reference_ends.drain(..).map(|end| end.wrapping_add(offset)));
        self.addresses.append(&mut other.addresses);
        self.rows.append(&mut other.rows);
        self.strings.append(&mut other.strings);
        self.references.append(&mut other.references);
        self.roots.append(&mut other.roots);
        self.kept_record = self.kept_record.take().or(other.kept_record.take());
    }
}

impl Heap {
    pub fn load(mut source: Source, options: LoadOptions) -> Result<Self> {
        let attachment = source.attachment.take();
        let (assembly, threads) = (Mutex::default(), AtomicUsize::new(0));
        let detail = if options.names_only { Detail::Names } else { Detail::Everything };
        let (mut loaders, mut reading) = dump::read(source, detail, || Loader {
            thread: threads.fetch_add(1, Ordering::Relaxed),
            options,
            catalog: CatalogBuilder::default(),
            ruby: RubyVersion::default(),
            has_garbled_record: false,
            free_slots: FxHashMap::default(),
            batch: Batch::default(),
            origins: Vec::new(),
            assembly: &assembly,
        })?;
        loaders.order_by_key(|loader| loader.thread);
        let has_garbled_record = loaders.iter().any(|loader| loader.has_garbled_record);
        let (mut builders, mut ruby, mut free_slots) =
            (Vec::new(), RubyVersion::default(), FxHashMap::default());
        for loader in loaders {
            builders.push(loader.catalog);
            ruby.absorb(loader.ruby);
            loader
                .free_slots
                .into_iter()
                .for_each(|(block, count)| *free_slots.entry(block).or_default() += count);
        }
        let Assembly { whole, spans, .. } =
            assembly.into_inner().unwrap_or_else(PoisonError::into_inner);
        let Batch { addresses, mut rows, strings, references, reference_ends, roots, kept_record } =
            whole;
        if rows.len().max(references.len()) > MAX_ROWS {
            let problem = "it has over 4 billion objects or references; only `generations` and `top` can read it";
            return Err(Error::input(&reading.path, problem));
        }

        let (catalog, (references, index)) = rayon::join(
            || {
                let (catalog, renumberings) = CatalogBuilder::merge(builders, options.full_paths);
                renumber(&mut rows, &spans, &renumberings);
                catalog
            },
            || {
                let index = AddressIndex::new(addresses);
                (references.resolve(&index), index)
            },
        );
        if index.repeated > 0 {
            let objects = counted(index.repeated as u64, "object");
            reading
                .warnings
                .push(format!("{objects} repeat an earlier address; references lead to the first"));
        }
        let mut heap = Self {
            variables: Variables::default(),
            class_objects: catalog.kinds.map(|kind| {
                index
                    .find(kind.class)
                    .filter(|_| kind.class != Address::NONE)
                    .unwrap_or(ObjectId::NONE)
            }),
            roots: merge_roots(roots, &index),
            catalog,
            reading,
            has_garbled_record,
            ruby,
            free_slots,
            kept_record,
            rows,
            strings,
            references,
            reference_ends,
            index,
        };
        heap.reading.cut |= lacks_rooted_objects(&heap);
        if let Some(names) = attachment {
            heap.variables = Variables::read(
                &String::from_utf8_lossy(&names),
                |address| heap.find(address),
                |module| heap.catalog.classes.real_name(heap.address(module)),
            );
        }
        Ok(heap)
    }
}

/// Whether objects are missing although every line is whole, as when the file was cut at a line end.
///
/// Ruby writes the roots first, and a whole dump has every object that they list. Only the C stack
/// can point at a free slot. A `since:` dump leaves out what was not traced, on purpose.
fn lacks_rooted_objects(heap: &Heap) -> bool {
    let certain_roots = heap.roots.iter().filter(|root| root.name != "machine_context");
    let missing: usize = certain_roots.map(|root| root.dangling).sum();
    missing >= MISSING_ROOTS_OF_A_CUT && heap.catalog.origins.values().any(|origin| !origin.traced)
}

fn renumber(rows: &mut Rows, spans: &[(usize, usize)], renumberings: &[Renumbering]) {
    let mut all = (0..).map(ObjectId::from_index);
    for &(thread, objects) in spans {
        let ids = &renumberings[thread];
        for object in all.by_ref().take(objects) {
            rows.set_origin(object, ids.origins[rows.origin(object)]);
            rows.set_kind(object, ids.kinds[rows.kind(object)]);
        }
    }
}

fn merge_roots(records: Vec<(String, Vec<Address>)>, index: &AddressIndex) -> Vec<Root> {
    let mut by_name: BTreeMap<String, Vec<Address>> = BTreeMap::new();
    for (name, addresses) in records {
        by_name.entry(name).or_default().extend(addresses);
    }
    let root = |(name, addresses): (String, Vec<Address>)| {
        let objects: Vec<ObjectId> =
            addresses.iter().filter_map(|&address| index.find(address)).collect();
        Root { name, dangling: addresses.len() - objects.len(), objects }
    };
    by_name.into_iter().map(root).collect()
}
