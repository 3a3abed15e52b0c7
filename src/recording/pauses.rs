//! Finds, in a recording's log, the dumps before which the process hardly worked.

use serde::Deserialize;

/// An interval is idle with this many times less work than the busiest.
const BELOW_BUSIEST: f64 = 20.0;
/// Or than before the first dump, which includes boot, both in all and for each second.
const BELOW_START: f64 = 200.0;

#[derive(Deserialize)]
struct Moment {
    time_ms: f64,
    work: f64,
    dump: Option<u64>,
}

/// Their numbers.
pub fn idle_dumps(log: &str) -> Vec<u64> {
    let lines = log.lines().enumerate().filter(|(at, line)| *at == 0 || line.contains("\"dump\":"));
    let moments: Vec<Moment> =
        lines.filter_map(|(_, line)| serde_json::from_str(line).ok()).collect();
    let dumps: Vec<&Moment> = moments.iter().filter(|moment| moment.dump.is_some()).collect();
    let Some(first) = dumps.first() else { return Vec::new() };
    let work = |pair: &[&Moment]| pair[1].work - pair[0].work;
    let busiest = dumps.windows(2).map(work).fold(0.0, f64::max);
    let is_idle = |pair: &&[&Moment]| {
        let length = (pair[1].time_ms - pair[0].time_ms) / (first.time_ms - moments[0].time_ms);
        work(pair) < (busiest / BELOW_BUSIEST).max(first.work * length.min(1.0) / BELOW_START)
    };
    dumps.windows(2).filter(is_idle).filter_map(|pair| pair[1].dump).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(dumps: &[(u64, u64)]) -> Vec<u64> {
        let line = |(dump, (seconds, work)): (u64, &(u64, u64))| {
            format!("\n{{\"time_ms\":{seconds}000,\"work\":{work},\"dump\":{dump}}}")
        };
        let lines: String = (1..).zip(dumps).map(line).collect();
        idle_dumps(&format!("{{\"time_ms\":0,\"work\":0}}{lines}"))
    }

    #[test]
    fn a_pause_is_told_from_boot_and_from_short_intervals() {
        assert_eq!(idle(&[(10, 1_000_000), (20, 1_500_000), (30, 1_501_000)]), [3]);
        assert_eq!(idle(&[(15, 1_024_738), (17, 1_024_865), (19, 1_025_090)]), [2, 3]);
        assert!(idle(&[(5, 2_000_000), (600, 2_050_000), (1200, 2_100_000)]).is_empty());
        assert!(idle(&[(600_000, 6_000_000), (600_600, 6_006_000)]).is_empty());
    }
}
