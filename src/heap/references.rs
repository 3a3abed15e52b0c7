//! References as they are read, before it is known which objects they lead to.
//!
//! Each is kept as its distance from the first of its chunk, which fits the four bytes that its
//! object's id will take.

use rayon::prelude::*;

use super::addresses::AddressIndex;
use super::ids::ObjectId;
use crate::dump::Address;

/// Objects lie at multiples of this.
const ALIGNMENT: i64 = 8;
/// Stands for the next address of `far`.
const FAR: i32 = i32::MIN;

#[derive(Default)]
pub struct Unresolved {
    /// The bits of an `i32` each.
    distances: Vec<ObjectId>,
    far: Vec<Address>,
    stretches: Vec<Stretch>,
}

struct Stretch {
    base: Address,
    distances: usize,
    far: usize,
}

impl Unresolved {
    pub fn len(&self) -> usize {
        self.distances.len()
    }

    #[inline(always)]
    pub fn extend(&mut self, addresses: &[Address]) {
        let Some(&first) = addresses.first() else { return };
        if self.stretches.is_empty() {
            self.stretches.push(Stretch { base: first, distances: 0, far: 0 });
        }
        let (stretch, far) = (&mut self.stretches[0], &mut self.far);
        let base = stretch.base.0;
        self.distances.extend(addresses.iter().map(|&address| {
            let bytes = address.0.wrapping_sub(base) as i64;
            let distance = (bytes >> ALIGNMENT.ilog2()) as i32;
            if i64::from(distance) * ALIGNMENT == bytes && distance != FAR {
                return ObjectId(distance as u32);
            }
            far.push(address);
            ObjectId(FAR as u32)
        }));
        (stretch.distances, stretch.far) = (self.distances.len(), far.len());
    }

    /// Leaves `other` empty, with its storage. After this, `self` cannot be extended.
    pub fn append(&mut self, other: &mut Self) {
        self.distances.append(&mut other.distances);
        self.far.append(&mut other.far);
        self.stretches.append(&mut other.stretches);
    }

    /// With [`ObjectId::NONE`] for each that dangles.
    pub fn resolve(mut self, index: &AddressIndex) -> Vec<ObjectId> {
        let (mut distances, mut far) = (&mut self.distances[..], &self.far[..]);
        let parts = self.stretches.iter().filter_map(|stretch| {
            let own = distances.split_off_mut(..stretch.distances)?;
            Some((stretch.base, own, far.split_off(..stretch.far)?))
        });
        Vec::from_iter(parts).into_par_iter().for_each(|(base, slots, far)| {
            let mut far = far.iter();
            for slot in slots {
                let address = match slot.0 as i32 {
                    FAR => far.next().copied().unwrap_or_default(),
                    distance => {
                        Address(base.0.wrapping_add_signed(i64::from(distance) * ALIGNMENT))
                    }
                };
                *slot = index.find(address).unwrap_or(ObjectId::NONE);
            }
        });
        self.distances
    }
}
