//! Columns that all threads fill at once, in any order, and that come out the same every time.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

const UNKNOWN: u32 = u32::MAX;
const ROWS_OF_A_TASK: usize = 1 << 14;

/// Made by all threads too, since the first touch of each page is slow.
pub fn shared(rows: usize, value: u32) -> Vec<AtomicU32> {
    (0..rows).into_par_iter().with_min_len(ROWS_OF_A_TASK).map(|_| value.into()).collect()
}

pub fn finished(column: Vec<AtomicU32>) -> Vec<u32> {
    column.into_iter().map(AtomicU32::into_inner).collect()
}

/// For each row of a forest, a value that follows from that of its parent. A thread climbs to the
/// nearest row that is known, so two may work out the same rows, and then write the same.
#[inline(always)]
pub fn inherited(
    rows: usize,
    parent_of: impl Fn(usize) -> Option<usize> + Sync,
    value: impl Fn(usize, Option<u32>) -> u32 + Sync,
) -> Vec<u32> {
    let column = shared(rows, UNKNOWN);
    let known = |row: usize| Some(column[row].load(Relaxed)).filter(|&it| it != UNKNOWN);
    (0..rows.div_ceil(ROWS_OF_A_TASK)).into_par_iter().for_each(|task| {
        let mut below = Vec::new();
        let own_rows = task * ROWS_OF_A_TASK..rows.min((task + 1) * ROWS_OF_A_TASK);
        for mut row in own_rows.filter(|&row| known(row).is_none()) {
            let mut above = None;
            while let Some(parent) = parent_of(row) {
                above = known(parent);
                if above.is_some() {
                    break;
                }
                below.push(std::mem::replace(&mut row, parent) as u32);
            }
            loop {
                let own = value(row, above);
                column[row].store(own, Relaxed);
                let Some(child) = below.pop() else { break };
                (row, above) = (child as usize, Some(own));
            }
        }
    });
    finished(column)
}
