//! Chooses which of a process's dumps to delete, for `--keep` and `--max-disk`. The dumps that are
//! worth least as evidence of a leak go first.

use std::path::PathBuf;

use crate::memory_log::Sample;
use crate::recording::{RecordedProcess, dump_number, was_idle};

/// A dump counts as taken during boot if the process had loaded less than this share of the files
/// that it has at the newest dump.
const BOOTED_SHARE_OF_FILES: f64 = 0.9;
/// This many of the latest dumps count as recent. A watch compares that many, and a leak that began
/// lately shows only in them.
const RECENT_DUMPS: usize = 3;

/// What a dump is worth as evidence, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    /// The process did nothing since the dump before, so that one shows the same.
    Idle,
    /// The process went idle soon after this dump. The next one then shows nearly the same, and
    /// keeping both would make a leak seem to stop.
    JustBeforeRest,
    DuringBoot,
    Routine,
    Recent,
    /// The earliest dump after boot, with which the later ones are compared.
    Baseline,
    /// The last that `--dump-at-rss` took.
    AtRss,
    Newest,
}

#[derive(Clone, Copy)]
struct Candidate<'a> {
    path: &'a PathBuf,
    /// The dump's line in the log, or an empty sample if that line was lost.
    sample: Sample,
    is_at_rss: bool,
}

/// The dumps to delete so that `kept` are left. `process.log` must have been read in full.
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

/// The gap that deleting this dump would leave: the work between its neighbours, in millionths of
/// all the work since the earlier neighbour.
///
/// Deleting the dump with the smallest gap keeps recent dumps close together, and old ones further
/// apart.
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

    /// The numbers of the dumps that are left if the surplus is deleted after each dump. Each dump
    /// is given as its work and its loaded files.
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
