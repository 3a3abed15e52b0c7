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

impl Account {
    /// From the lines of `agent/account.rb`. `None` if it did not get as far as Ruby's own figures.
    pub fn parse(dump: u64, text: &str) -> Option<Self> {
        let mut account = Self { dump, ..Self::default() };
        for (name, value) in text.lines().filter_map(|line| line.split_once(' ')) {
            let number = value.parse().unwrap_or(0);
            match name {
                "page_bytes" => account.page_bytes = number,
                "free_slot_bytes" => account.free_slot_bytes = number,
                "object_bytes" => account.object_bytes = number,
                "allocator" => value.clone_into(&mut account.allocator),
                "arena_max" => account.arena_max = number,
                "malloc_bytes" => account.malloc_bytes = number,
                "arena_free_bytes" => account.arena_free_bytes.push(number),
                "trimmed_bytes" => account.trimmed_bytes = Some(number),
                "extension" => account.extensions.push(value.to_owned()),
                _ => {}
            }
        }
        (account.object_bytes > 0).then_some(account)
    }
}
