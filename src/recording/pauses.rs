//! Finds, in a recording's log, the dumps before which the process hardly worked.

use crate::memory_log::Sample;

/// An interval is idle with this many times less work than the busiest.
const BELOW_BUSIEST: f64 = 20.0;
/// Or than before the first dump, which includes boot, both in all and for each second.
const BELOW_START: f64 = 200.0;

/// Their numbers.
pub fn idle_dumps(log: &[Sample]) -> Vec<u64> {
    // The number of each dump, the seconds since the log began, and the work so far.
    let moment = |it: &Sample| Some((it.dump?, it.seconds? - log[0].seconds?, it.work? as f64));
    let dumps: Vec<(u64, f64, f64)> = log.iter().filter_map(moment).collect();
    let Some(&(_, first_seconds, first_work)) = dumps.first() else { return Vec::new() };
    let intervals = dumps.windows(2).map(|it| (it[1].0, it[1].1 - it[0].1, it[1].2 - it[0].2));
    let busiest = intervals.clone().map(|(_, _, work)| work).fold(0.0, f64::max);
    let is_idle = |&(_, seconds, work): &(u64, f64, f64)| {
        let length = (seconds / first_seconds).min(1.0);
        work < (busiest / BELOW_BUSIEST).max(first_work * length / BELOW_START)
    };
    intervals.filter(is_idle).map(|(dump, ..)| dump).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(dumps: &[(u64, u64)]) -> Vec<u64> {
        let sample = |(dump, &(seconds, work)): (u64, &(u64, u64))| Sample {
            seconds: Some(seconds as f64),
            work: Some(work),
            dump: Some(dump).filter(|&dump| dump > 0),
            ..Sample::default()
        };
        idle_dumps(&Vec::from_iter((0..).zip([&(0, 0)].into_iter().chain(dumps)).map(sample)))
    }

    #[test]
    fn a_pause_is_told_from_boot_and_from_short_intervals() {
        assert_eq!(idle(&[(10, 1_000_000), (20, 1_500_000), (30, 1_501_000)]), [3]);
        assert_eq!(idle(&[(15, 1_024_738), (17, 1_024_865), (19, 1_025_090)]), [2, 3]);
        assert!(idle(&[(5, 2_000_000), (600, 2_050_000), (1200, 2_100_000)]).is_empty());
        assert!(idle(&[(600_000, 6_000_000), (600_600, 6_006_000)]).is_empty());
    }
}
