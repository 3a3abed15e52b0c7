//! Objects that are not in file order are far apart in memory. A load that is waited for takes
//! twenty times as long as one of many that are under way together.

use std::hint::black_box;

const BATCH: usize = 256;

/// The same items, with whatever `touch` reads of each brought into the cache a batch at a time.
pub fn read_ahead<T: Copy>(
    mut items: impl Iterator<Item = T>,
    touch: impl Fn(T) -> usize,
) -> impl Iterator<Item = T> {
    let (mut batch, mut next) = (Vec::new(), 0);
    std::iter::from_fn(move || {
        if next == batch.len() {
            batch.clear();
            batch.extend(items.by_ref().take(BATCH));
            // Only in so short a loop does the processor look far enough ahead.
            black_box(batch.iter().fold(0, |all, &item| all ^ touch(item)));
            next = 0;
        }
        let item = *batch.get(next)?;
        next += 1;
        Some(item)
    })
}
