//! The address of each object, and the object at each address. Ruby lists a page's objects in
//! order, so two bytes an object serve both, and neighbours stay together, which in one big hash
//! table they would not.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::ids::{Id, ObjectId};
use crate::dump::Address;

/// The smallest page of any Ruby, whose slots are all of one size.
pub const BLOCK_BYTES: u64 = 1 << 14;

#[derive(Default)]
pub struct Addresses {
    /// Each object's place in its block.
    offsets: Vec<u16>,
    runs: Vec<Run>,
}

/// Objects of one block that follow one another in ascending order.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    block: u64,
}

impl Addresses {
    #[inline(always)]
    pub fn push(&mut self, address: Address) {
        let (block, offset) = split(address);
        if !self.continues(block, offset) {
            self.runs.push(Run { start: self.offsets.len() as u32, block });
        }
        self.offsets.push(offset);
    }

    #[inline(always)]
    fn continues(&self, block: u64, offset: u16) -> bool {
        self.runs.last().is_some_and(|run| run.block == block)
            && self.offsets.last() < Some(&offset)
    }

    /// Leaves `other` empty, with its storage.
    pub fn append(&mut self, other: &mut Self) {
        let joins =
            other.runs.first().is_some_and(|run| self.continues(run.block, other.offsets[0]));
        let before = self.offsets.len() as u32;
        let runs = other.runs.drain(..).skip(joins.into());
        self.runs.extend(runs.map(|run| Run { start: run.start.wrapping_add(before), ..run }));
        self.offsets.append(&mut other.offsets);
    }

    pub fn get(&self, object: ObjectId) -> Address {
        let run = self.runs[self.runs.partition_point(|run| run.start <= object.0) - 1];
        Address(run.block * BLOCK_BYTES + u64::from(self.offsets[object.index()]))
    }

    /// `None` if a block has several runs.
    fn blocks(&self) -> Option<FxHashMap<u64, Block>> {
        let ends = self.runs.iter().skip(1).map(|run| run.start).chain([self.offsets.len() as u32]);
        let mut blocks = FxHashMap::default();
        for (run, end) in self.runs.iter().zip(ends) {
            let offsets = &self.offsets[run.start as usize..end as usize];
            if blocks.insert(run.block, Block::new(run.start, offsets)).is_some() {
                return None;
            }
        }
        Some(blocks)
    }
}

pub struct AddressIndex {
    pub addresses: Addresses,
    blocks: FxHashMap<u64, Block>,
    /// For a dump whose lines were reordered: the offsets in ascending order, and their objects.
    sorted: Option<(Vec<u16>, Vec<ObjectId>)>,
    /// How many objects have the address of an earlier one.
    pub repeated: usize,
}

#[derive(Clone, Copy)]
struct Block {
    start: u32,
    length: u16,
    first: u16,
    /// Objects per byte, with 16 bits after the point.
    density: u32,
    /// The distance between neighbours, if that is always the same; otherwise 0.
    stride: u16,
}

impl Block {
    fn new(start: u32, offsets: &[u16]) -> Self {
        let (first, steps) = (offsets[0], offsets.len() - 1);
        let span = offsets[steps] - first;
        let stride = span / steps.max(1) as u16;
        let is_even = offsets.windows(2).all(|pair| pair[1] - pair[0] == stride);
        Self {
            start,
            length: offsets.len() as u16,
            first,
            density: ((steps as u32) << 16) / u32::from(span.max(1)),
            stride: if is_even { stride } else { 0 },
        }
    }
}

impl AddressIndex {
    pub fn new(addresses: Addresses) -> Self {
        if let Some(blocks) = addresses.blocks() {
            return Self { addresses, blocks, sorted: None, repeated: 0 };
        }
        let objects = (0..addresses.offsets.len()).into_par_iter().map(ObjectId::from_index);
        let mut pairs: Vec<_> = objects.map(|object| (addresses.get(object), object)).collect();
        pairs.par_sort_unstable();
        pairs.dedup_by_key(|&mut (address, _)| address);
        let mut distinct = Addresses::default();
        pairs.iter().for_each(|&(address, _)| distinct.push(address));
        Self {
            blocks: distinct.blocks().expect("sorted, distinct addresses have one run a block"),
            repeated: addresses.offsets.len() - pairs.len(),
            sorted: Some((distinct.offsets, pairs.iter().map(|&(_, object)| object).collect())),
            addresses,
        }
    }

    #[inline(always)]
    pub fn find(&self, address: Address) -> Option<ObjectId> {
        let (block, wanted) = split(address);
        let Block { start, length, first, density, stride } = *self.blocks.get(&block)?;
        // In a full page the place can be calculated, and in others it is near.
        let distance = u32::from(wanted.checked_sub(first)?);
        let guess = ((distance * density + (1 << 15)) >> 16).min(u32::from(length) - 1);
        let within = if guess * u32::from(stride) == distance {
            guess as usize
        } else {
            let offsets = self.sorted.as_ref().map_or(&self.addresses.offsets, |sorted| &sorted.0);
            search_around(&offsets[start as usize..][..length.into()], guess as usize, wanted)?
        };
        let place = start as usize + within;
        Some(self.sorted.as_ref().map_or(ObjectId::from_index(place), |sorted| sorted.1[place]))
    }
}

/// Counting the smaller values near the guess takes a few vector instructions, and no branch.
#[inline(always)]
fn search_around(offsets: &[u16], guess: usize, wanted: u16) -> Option<usize> {
    const NEAR: usize = 32;
    let from = guess.saturating_sub(NEAR / 2).min(offsets.len().saturating_sub(NEAR));
    let counted = offsets[from..].first_chunk::<NEAR>().map(|near| {
        from + usize::from(near.iter().map(|&offset| u16::from(offset < wanted)).sum::<u16>())
    });
    counted
        .filter(|&place| offsets.get(place) == Some(&wanted))
        .or_else(|| offsets.binary_search(&wanted).ok())
}

#[inline(always)]
fn split(address: Address) -> (u64, u16) {
    (address.0 / BLOCK_BYTES, (address.0 % BLOCK_BYTES) as u16)
}
