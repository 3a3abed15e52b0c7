//! Where a process's memory was at its last dump from a fork. The field names are the keys of `account.json`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Account {
    /// The number of that dump.
    pub dump: u64,
    /// The pages of Ruby's slots, and the free part of them.
    pub page_bytes: u64,
    pub free_slot_bytes: u64,
    /// Live slots with all that Ruby knows they own, and the allocation tracer's table.
    pub object_bytes: u64,
    /// `glibc`, `jemalloc`, `tcmalloc`, `mimalloc` or `system`.
    pub allocator: String,
    /// `MALLOC_ARENA_MAX`, or 0.
    pub arena_max: u64,
    /// What malloc has from the system, and what is free in each arena, whether resident or not.
    pub malloc_bytes: u64,
    pub arena_free_bytes: Vec<u64>,
    /// What `malloc_trim` gave back in the fork. `None` if malloc could not be asked.
    pub trimmed_bytes: Option<u64>,
    /// The paths of the loaded C extensions.
    pub extensions: Vec<String>,
}
