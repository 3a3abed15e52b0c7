//! Objects that are not in file order are far apart in memory. A load that is waited for takes
//! twenty times as long as one of many that are under way together.

const BATCH: usize = 128;

/// The same items, made a batch at a time, so that the loads in making them overlap.
pub fn in_batches<T: Copy>(mut items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let (mut batch, mut next) = (Vec::new(), 0);
    std::iter::from_fn(move || {
        if next == batch.len() {
            batch.clear();
            items.by_ref().take(BATCH).for_each(|item| batch.push(item));
            next = 0;
        }
        let item = *batch.get(next)?;
        next += 1;
        Some(item)
    })
}
