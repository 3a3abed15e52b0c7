//! Finds the object at an address. References mostly stay near home, so the index keeps
//! neighbours together, which one big hash table would not.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::ids::{Id, ObjectId};
use crate::dump::Address;

/// A 4 KiB block holds about a hundred objects: a short search within a few cache lines.
const BLOCK_BITS: u32 = 12;

pub struct AddressIndex {
    blocks: FxHashMap<u64, Block>,
    /// Each object's place in its block, block by block, ascending within one.
    offsets: Vec<u16>,
    /// Beside `offsets`. Empty if the dump already lists objects in that order, as Ruby does.
    objects: Vec<ObjectId>,
    /// How many objects have the address of an earlier one.
    pub repeated: usize,
}

#[derive(Clone, Copy)]
struct Block {
    start: u32,
    length: u32,
    /// The first offset, and the distance from it to the last.
    first: u16,
    span: u16,
}

impl AddressIndex {
    pub fn new(addresses: &[Address]) -> Self {
        Self::from_grouped(addresses).unwrap_or_else(|| {
            let mut sorted: Vec<(Address, ObjectId)> = addresses
                .iter()
                .enumerate()
                .map(|(index, &address)| (address, ObjectId::from_index(index)))
                .collect();
            sorted.par_sort_unstable();
            sorted.dedup_by_key(|&mut (address, _)| address);
            let (distinct, objects): (Vec<Address>, Vec<ObjectId>) = sorted.into_iter().unzip();
            let index =
                Self::from_grouped(&distinct).expect("sorted, distinct addresses are grouped");
            Self { objects, repeated: addresses.len() - distinct.len(), ..index }
        })
    }

    /// `None` unless each block's addresses stand together and ascend.
    fn from_grouped(addresses: &[Address]) -> Option<Self> {
        let mut blocks = FxHashMap::default();
        let mut start = 0;
        for run in addresses.chunk_by(|a, b| a < b && a.0 >> BLOCK_BITS == b.0 >> BLOCK_BITS) {
            let (length, first) = (run.len() as u32, offset_in_block(run[0]));
            let span = offset_in_block(run[run.len() - 1]) - first;
            if blocks.insert(run[0].0 >> BLOCK_BITS, Block { start, length, first, span }).is_some()
            {
                return None;
            }
            start += length;
        }
        let offsets = addresses.par_iter().map(|&address| offset_in_block(address)).collect();
        Some(Self { blocks, offsets, objects: Vec::new(), repeated: 0 })
    }

    #[inline]
    pub fn find(&self, address: Address) -> Option<ObjectId> {
        let Block { start, length, first, span } = *self.blocks.get(&(address.0 >> BLOCK_BITS))?;
        let offsets = &self.offsets[start as usize..][..length as usize];
        let wanted = offset_in_block(address);
        // The slots of a page are one size and mostly taken, so the place can usually be calculated.
        let guess = (u32::from(wanted.saturating_sub(first)) * (length - 1)
            / u32::from(span.max(1))) as usize;
        let within = if offsets.get(guess) == Some(&wanted) {
            guess
        } else {
            offsets.binary_search(&wanted).ok()?
        };
        let place = start as usize + within;
        Some(self.objects.get(place).copied().unwrap_or(ObjectId::from_index(place)))
    }
}

#[inline]
fn offset_in_block(address: Address) -> u16 {
    (address.0 & ((1 << BLOCK_BITS) - 1)) as u16
}
