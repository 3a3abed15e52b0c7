//! Finds where boot ends from the number of objects that each generation has left.
//!
//! Loading an application leaves far more objects in each generation than serving requests does.
//! Tables and charts of generations set those first generations apart, and take their scale from
//! the later ones, or boot would flatten every other bar.

use super::GenerationCounts;
use crate::heap::Tally;

/// The generations in which the application was loading.
#[derive(Clone, Copy)]
pub struct Boot {
    pub first: u32,
    pub last: u32,
    /// What is left of all of them together.
    pub tally: Tally,
}

impl GenerationCounts {
    /// `None` if no generations stand out as boot, or if a filter has left some of them out.
    pub fn boot(&self) -> Option<Boot> {
        let traced = self.tallies.iter().filter_map(|(born, &tally)| Some(((*born)?, tally)));
        Boot::of(&Vec::from_iter(traced)).filter(|_| !self.is_chosen)
    }
}

impl Boot {
    /// `traced` has each generation and what is left of it, oldest first.
    ///
    /// Going from the oldest, a generation above [`full_scale`] scores a point and any other loses
    /// one. Boot ends where the score is highest, so a quiet generation within it does not end it.
    /// The newest generation is never boot: it is large because its garbage is still there.
    pub fn of(traced: &[(u32, Tally)]) -> Option<Self> {
        /// Fewer large generations than this are not worth setting apart.
        const LEAST_SCORE: i64 = 4;
        let full = full_scale(traced.iter().map(|(_, tally)| tally.objects));
        let scores =
            traced[..traced.len().saturating_sub(1)].iter().scan(0, |score, (_, tally)| {
                *score += if tally.objects > full { 1 } else { -1 };
                Some(*score)
            });
        let (end, _) = scores.enumerate().filter(|it| it.1 >= LEAST_SCORE).max_by_key(|it| it.1)?;
        let tally = traced[..=end].iter().map(|&(_, tally)| tally).sum();
        Some(Self { first: traced[0].0, last: traced[end].0, tally })
    }
}

/// The largest of `values` that is no outlier, which is the value that fills a bar.
///
/// `values` are oldest first. What is typical is judged by their later half, since boot can take up
/// many of the early ones.
pub fn full_scale(values: impl Iterator<Item = u64>) -> u64 {
    const OUTLIER_FACTOR: u64 = 4;
    /// The largest value is at most this many full bars. Otherwise the few objects that a healthy
    /// process leaves would get long bars, and look like a leak.
    const MAX_ZOOM: u64 = 500;
    let values: Vec<u64> = values.collect();
    let mut later = values[values.len() / 2..].to_vec();
    later.sort_unstable();
    let typical = later.get(later.len().saturating_sub(1) * 3 / 4).copied().unwrap_or(0);
    let largest = values.iter().copied().max().unwrap_or(0);
    let bound = typical.saturating_mul(OUTLIER_FACTOR);
    let ordinary = values.iter().copied().filter(|&value| value <= bound).max();
    ordinary.unwrap_or(0).max(largest / MAX_ZOOM).max(1)
}
