//! What is known of each object apart from its address and references, in ten bytes.
//!
//! Every number has 16 bits, which nearly always do. Sizes and lengths beyond that are rare in any
//! heap, and go into a table. Ids and generations beyond it come in masses or not at all, and get a
//! second column.

use rustc_hash::FxHashMap;

use super::ids::{Id, KindId, ObjectId, OriginId};

const IN_TABLE: u16 = u16::MAX;

#[derive(Default)]
pub struct Rows {
    low: Vec<Row>,
    /// The upper halves of the labels. Those past its end are 0.
    high: Vec<Labels<u16>>,
    /// One more than the length, and 0 for none.
    lengths: Vec<u16>,
    large_sizes: FxHashMap<ObjectId, u64>,
    large_lengths: FxHashMap<ObjectId, u64>,
}

/// Together, since a question about an object's kind is mostly one about its origin and size too.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Row {
    labels: Labels<u16>,
    size: u16,
}

/// Kind, origin, and one more than the generation, with 0 for none.
type Labels<T> = [T; 3];
const KIND: usize = 0;
const ORIGIN: usize = 1;
const GENERATION: usize = 2;

impl Rows {
    pub fn len(&self) -> usize {
        self.low.len()
    }

    /// The origin is set afterwards.
    #[inline(always)]
    pub fn push(&mut self, kind: KindId, generation: Option<u32>, size: u64, length: Option<u64>) {
        let object = ObjectId::from_index(self.len());
        let narrow = |number: u64, table: &mut FxHashMap<ObjectId, u64>| {
            if number >= IN_TABLE.into() {
                table.insert(object, number);
            }
            number.min(IN_TABLE.into()) as u16
        };
        let generation = generation.map_or(0, |generation| generation + 1);
        let length = length.map_or(0, |length| length.saturating_add(1));
        self.lengths.push(narrow(length, &mut self.large_lengths));
        let size = narrow(size, &mut self.large_sizes);
        self.low.push(Row { labels: [kind.0 as u16, 0, generation as u16], size });
        self.set_high(object, KIND, kind.0);
        self.set_high(object, GENERATION, generation);
    }

    /// Leaves `other` empty, with its storage.
    pub fn append(&mut self, other: &mut Self) {
        let before = self.len();
        let shift = |(object, number): (ObjectId, u64)| {
            (ObjectId::from_index(before + object.index()), number)
        };
        self.large_sizes.extend(other.large_sizes.drain().map(shift));
        self.large_lengths.extend(other.large_lengths.drain().map(shift));
        if !other.high.is_empty() {
            self.high.resize(before, [0; 3]);
            self.high.append(&mut other.high);
        }
        self.low.append(&mut other.low);
        self.lengths.append(&mut other.lengths);
    }

    #[inline(always)]
    pub fn set_kind(&mut self, object: ObjectId, kind: KindId) {
        self.low[object.index()].labels[KIND] = kind.0 as u16;
        self.set_high(object, KIND, kind.0);
    }

    #[inline(always)]
    pub fn set_origin(&mut self, object: ObjectId, origin: OriginId) {
        self.low[object.index()].labels[ORIGIN] = origin.0 as u16;
        self.set_high(object, ORIGIN, origin.0);
    }

    #[inline(always)]
    fn set_high(&mut self, object: ObjectId, label: usize, value: u32) {
        let high = (value >> 16) as u16;
        if high != 0 && self.high.len() <= object.index() {
            self.high.resize(object.index() + 1, [0; 3]);
        }
        if let Some(labels) = self.high.get_mut(object.index()) {
            labels[label] = high;
        }
    }

    #[inline(always)]
    fn label(&self, object: ObjectId, label: usize) -> u32 {
        let high = self.high.get(object.index()).map_or(0, |labels| labels[label]);
        u32::from(high) << 16 | u32::from(self.low[object.index()].labels[label])
    }

    #[inline(always)]
    pub fn touch(&self, object: ObjectId) -> u16 {
        self.low[object.index()].size
    }

    #[inline(always)]
    pub fn kind(&self, object: ObjectId) -> KindId {
        KindId(self.label(object, KIND))
    }

    #[inline(always)]
    pub fn origin(&self, object: ObjectId) -> OriginId {
        OriginId(self.label(object, ORIGIN))
    }

    #[inline(always)]
    pub fn generation(&self, object: ObjectId) -> Option<u32> {
        self.label(object, GENERATION).checked_sub(1)
    }

    #[inline(always)]
    pub fn size(&self, object: ObjectId) -> u64 {
        widen(self.low[object.index()].size, &self.large_sizes, object)
    }

    #[inline(always)]
    pub fn length(&self, object: ObjectId) -> Option<u64> {
        widen(self.lengths[object.index()], &self.large_lengths, object).checked_sub(1)
    }
}

#[inline(always)]
fn widen(number: u16, table: &FxHashMap<ObjectId, u64>, object: ObjectId) -> u64 {
    #[cold]
    fn look_up(table: &FxHashMap<ObjectId, u64>, object: ObjectId) -> u64 {
        table[&object]
    }
    if number == IN_TABLE { look_up(table, object) } else { number.into() }
}
