//! Where a process's memory was at its dumps from a fork. The field names are the keys of `account.json`.

use serde::{Deserialize, Serialize};

const MOST_EARLIER: usize = 30;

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
    /// What malloc gave back in the fork when it was told to. `None` if malloc could not be asked.
    pub trimmed_bytes: Option<u64>,
    /// The paths of the loaded C extensions.
    pub extensions: Vec<String>,
    /// The accounts of earlier dumps, oldest first, without their extensions.
    pub earlier: Vec<Account>,
}

impl Account {
    /// Takes in the account before it. A dump's account comes twice, the second time with malloc's part.
    pub fn following(mut self, mut before: Self) -> Self {
        self.earlier = std::mem::take(&mut before.earlier);
        if before.dump != self.dump {
            self.earlier.push(Self { extensions: Vec::new(), ..before });
        }
        // The one whose neighbours are closest goes, so those that stay are spread over the whole life.
        let gaps = (1..).zip(self.earlier.windows(3));
        let closest = gaps.min_by_key(|(_, three)| three[2].dump.abs_diff(three[0].dump));
        if let Some((place, _)) = closest.filter(|_| self.earlier.len() > MOST_EARLIER) {
            self.earlier.remove(place);
        }
        self
    }
}

#[test]
fn earlier_accounts_are_few_and_spread_over_the_whole_life() {
    let twice = (1..=1_000).flat_map(|dump| [dump, dump]);
    let accounts = twice.map(|dump| Account { dump, ..Account::default() });
    let last = accounts.reduce(|before, account| account.following(before)).unwrap();
    let dumps = Vec::from_iter(last.earlier.iter().map(|it| it.dump));
    assert_eq!((dumps.len(), dumps[0], dumps[dumps.len() - 1]), (MOST_EARLIER, 1, 999));
    assert!(dumps.windows(2).all(|pair| (1..100).contains(&(pair[1] - pair[0]))), "{dumps:?}");
}
