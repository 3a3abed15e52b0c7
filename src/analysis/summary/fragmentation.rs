//! Measures how full the pages of Ruby's heap are. Ruby keeps objects in fixed-size slots, and
//! returns a page to the system only when every slot in it is free. So a few live objects can keep
//! many pages.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::graph::Graph;

/// Before Ruby 3.2 every slot has this size, and pages are smaller.
const CLASSIC_SLOT_BYTES: u32 = 40;
const CLASSIC_PAGE_BYTES: u64 = 16 * 1024;
const PAGE_BYTES: u64 = 64 * 1024;
const PAGE_HEADER_BYTES: u64 = 8;

#[derive(Debug)]
pub struct Fragmentation {
    pub page_bytes: u64,
    /// Whether the dump lists free slots, as with `full: true`. If not, the slots of a page are
    /// estimated from its size, and wholly empty pages are not seen.
    pub is_exact: bool,
    /// One pool for each size of slot, the smallest first.
    pub pools: Vec<Pool>,
}

/// All the pages that have slots of one size.
#[derive(Debug, Default)]
pub struct Pool {
    pub slot_bytes: u32,
    pub pages: u64,
    pub slots: u64,
    /// The slots that hold an object, whether it is live or garbage.
    pub used_slots: u64,
    pub live_slots: u64,
    /// The bytes of the pages that would be empty if the live objects were packed together. This is
    /// an upper bound, since compaction cannot move pinned objects.
    pub freeable_bytes: u64,
    /// How many pages are up to 10% full of live objects, up to 20%, and so on.
    pub pages_by_fullness: [u64; 10],
}

/// The numbers of slots in one page. `used` includes `live`.
#[derive(Clone, Copy, Default)]
struct Page {
    used: u64,
    live: u64,
    free: u64,
}

impl Fragmentation {
    pub fn of(graph: &Graph) -> Self {
        let heap = &graph.heap;
        let has_size_pools = heap.catalog.kinds.values().any(|kind| kind.slot_size.is_some());
        let page_bytes = if has_size_pools { PAGE_BYTES } else { CLASSIC_PAGE_BYTES };
        let key = |slot_size: Option<u32>, address: u64| {
            (slot_size.unwrap_or(CLASSIC_SLOT_BYTES).max(1), address / page_bytes)
        };
        let mut pages: FxHashMap<(u32, u64), Page> = FxHashMap::default();
        for object in heap.objects() {
            let page =
                pages.entry(key(heap.kind(object).slot_size, heap.address(object).0)).or_default();
            page.used += 1;
            page.live += u64::from(graph.is_live(object));
        }
        for (&(slot_size, block), &free) in &heap.free_slots {
            pages.entry(key(slot_size, block.0)).or_default().free += free;
        }

        let is_exact = !heap.free_slots.is_empty();
        let mut pools: BTreeMap<u32, Pool> = BTreeMap::new();
        for ((slot_bytes, _), page) in pages {
            let estimate =
                ((page_bytes - PAGE_HEADER_BYTES) / u64::from(slot_bytes)).max(page.used);
            let slots = if is_exact { page.used + page.free } else { estimate };
            let pool =
                pools.entry(slot_bytes).or_insert_with(|| Pool { slot_bytes, ..Pool::default() });
            pool.pages += 1;
            pool.slots += slots;
            pool.used_slots += page.used;
            pool.live_slots += page.live;
            pool.pages_by_fullness[((page.live * 10).div_ceil(slots).max(1) - 1) as usize] += 1;
        }
        for pool in pools.values_mut() {
            let pages_needed = (pool.live_slots * pool.pages).div_ceil(pool.slots);
            pool.freeable_bytes = (pool.pages - pages_needed) * page_bytes;
        }
        Self { page_bytes, is_exact, pools: pools.into_values().collect() }
    }

    pub fn free_slot_bytes(&self) -> u64 {
        self.pools
            .iter()
            .map(|pool| (pool.slots - pool.used_slots) * u64::from(pool.slot_bytes))
            .sum()
    }
}
