//! Chooses which of a process's dumps to give up, by what each is worth as evidence.

use std::path::PathBuf;

use crate::memory_log::Sample;
use crate::recording::{RecordedProcess, dump_number, was_idle};

/// A dump with less than this share of the files that the newest has loaded was taken during boot.
const BOOTED_SHARE_OF_FILES: f64 = 0.9;
/// A watch compares this many, and a leak that began lately shows only in them.
const RECENT_DUMPS: usize = 3;

/// From the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The process did nothing since the dump before, which therefore shows the same.
    Idle,
    /// The work ended soon after it, so the next shows nearly the same, and a leak would seem to stop.
    JustBeforeRest,
    DuringBoot,
    Routine,
    Recent,
    /// The earliest after boot, which the others are held against.
    Baseline,
    /// The last that `--dump-at-rss` took.
    AtRss,
    Newest,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    path: &'a PathBuf,
    /// Its line of the log, which is empty if that was lost.
    sample: Sample,
    is_at_rss: bool,
}

/// The dumps to delete so that `kept` are left. The process's log must have been read whole.
pub fn surplus(process: &RecordedProcess, kept: usize) -> Vec<PathBuf> {
    let mut dumps = Vec::from_iter(process.dumps.iter().map(|path| Candidate {
        path,
        sample: process.sample_at(path).copied().unwrap_or_default(),
        is_at_rss: dump_number(path).is_some_and(|it| process.log.dumps_at_rss.contains(&it)),
    }));
    let mut surplus = Vec::new();
    while dumps.len() > kept {
        let value = |at: &usize| (worth(&dumps, *at), gap_left_by(&dumps, *at));
        let Some(least) = (0..dumps.len()).min_by_key(value) else { break };
        surplus.push(dumps.remove(least).path.clone());
    }
    surplus
}

fn worth(dumps: &[Candidate<'_>], at: usize) -> Worth {
    let booted_files = BOOTED_SHARE_OF_FILES * dumps[dumps.len() - 1].sample.loaded_files as f64;
    let baseline = dumps.iter().position(|it| it.sample.loaded_files as f64 >= booted_files);
    let is_idle = |at: usize| at > 0 && was_idle(&dumps[at - 1].sample, &dumps[at].sample);
    let later_working = (at + 1..dumps.len()).filter(|&later| !is_idle(later)).count();
    if at == dumps.len() - 1 {
        Worth::Newest
    } else if Some(at) == dumps.iter().rposition(|it| it.is_at_rss) {
        Worth::AtRss
    } else if Some(at) == baseline {
        Worth::Baseline
    } else if is_idle(at) {
        Worth::Idle
    } else if is_just_before_rest(dumps, at) && !is_idle(at + 1) && later_working == 1 {
        Worth::JustBeforeRest
    } else if Some(at) < baseline {
        Worth::DuringBoot
    } else if later_working < RECENT_DUMPS {
        Worth::Recent
    } else {
        Worth::Routine
    }
}

/// Whether less than a fifth as much work came after the dump as before it.
fn is_just_before_rest(dumps: &[Candidate<'_>], at: usize) -> bool {
    let Some([before, this, after]) =
        dumps[at.saturating_sub(1)..].first_chunk().filter(|_| at > 1)
    else {
        return false;
    };
    let [before, this, after] = [before, this, after].map(|it| it.sample.work.unwrap_or(0));
    after.saturating_sub(this) < this.saturating_sub(before) / 5
}

/// The work between a dump's neighbours, in millionths of all the work since the earlier one. Giving
/// up the dump with the least leaves them close together lately, and further apart long ago.
fn gap_left_by(dumps: &[Candidate<'_>], at: usize) -> u64 {
    let work = |at: usize| dumps[at.min(dumps.len() - 1)].sample.work.unwrap_or(0);
    let before = work(at.saturating_sub(1));
    let (gap, since) =
        (work(at + 1).saturating_sub(before), work(usize::MAX).saturating_sub(before));
    (1e6 * gap as f64 / since.max(1) as f64) as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::dump_path;

    /// The numbers that are left if the surplus goes after each dump. Each is given by its work and
    /// its loaded files.
    fn left(dumps: &[(u64, u64)], at_rss: &[u64], kept: usize) -> Vec<u64> {
        let mut process = RecordedProcess::default();
        process.log.dumps_at_rss = at_rss.to_vec();
        for (number, &(work, loaded_files)) in (1..).zip(dumps) {
            let (dump, work) = (Some(number), Some(work));
            process.log.curves.samples.push(Sample {
                dump,
                work,
                loaded_files,
                ..Sample::default()
            });
            process.dumps.push(dump_path("7".as_ref(), number));
            let surplus = surplus(&process, kept);
            process.dumps.retain(|it| !surplus.contains(it));
        }
        process.dumps.iter().filter_map(|it| dump_number(it)).collect()
    }

    fn busy(count: u64) -> Vec<(u64, u64)> {
        (1..=count).map(|number| (number * 1_000_000, 500)).collect()
    }

    #[test]
    fn an_idle_night_replaces_no_dump_of_the_day() {
        let day_and_night = [busy(4), vec![(4_000_100, 500); 50]].concat();
        assert_eq!(left(&day_and_night, &[], 5), [1, 2, 3, 4, 54]);
    }

    #[test]
    fn of_two_dumps_with_hardly_any_work_between_them_one_is_enough() {
        let day_and_night = [busy(6), vec![(6_050_000, 500); 6]].concat();
        assert_eq!(left(&day_and_night, &[], 4), [1, 5, 7, 12]);
    }

    #[test]
    fn the_first_after_boot_the_one_at_its_size_and_the_last_three_stay() {
        let mut dumps = busy(200);
        (dumps[0].1, dumps[1].1) = (100, 300);
        assert_eq!(left(&dumps, &[40], 5), [3, 40, 198, 199, 200]);
        assert_eq!(left(&dumps, &[40], 2), [40, 200]);
        assert_eq!(left(&dumps, &[40], 1), [200]);
    }

    #[test]
    fn the_others_are_spread_over_the_whole_life() {
        let left = left(&busy(1_000), &[], 10);
        assert!(left.iter().any(|it| (100..900).contains(it)), "{left:?}");
        assert!(left.iter().filter(|&&it| it > 900).count() >= 5, "{left:?}");
    }
}
