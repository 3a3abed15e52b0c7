//! Compares the growth of the whole live heap with what the findings explain.
//!
//! A leak that no rule noticed, such as one that is spread over many small holders, still shows in
//! the total. So the growth of the judged holders and of loaded code is subtracted, and if the rest
//! keeps growing, the process is not cleared. `--explain` prints this comparison as "books".

use super::finding::Doubt;
use super::{clock, exemptions};
use crate::analysis::curve::{self, Shape};
use crate::analysis::leaks::facts::{DumpFacts, Facts, HolderFacts};
use crate::analysis::thresholds::{
    LATE_UNEXPLAINED_SHARE, NOTABLE, STILL_BOOTING, UNEXPLAINED_WEIGHT,
};
use crate::util::units::ratio;

/// How the live heap changed from the first dump to the last, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct HeapGrowth {
    /// The whole change, which is negative if the heap shrank.
    pub live: i64,
    /// The part that is due to holders with a finding, to loaded code, and to threads that ended.
    pub explained: i64,
}

impl HeapGrowth {
    /// `explained` are the holders whose findings account for their growth, none of them within
    /// another. `None` for one dump.
    pub fn of(facts: &Facts, explained: &[&HolderFacts]) -> Option<Self> {
        let [first, .., last] = &facts.dumps[..] else { return None };
        let rests = unexplained_bytes(facts, explained);
        let live = last.live_bytes as f64 - first.live_bytes as f64;
        let explained = live - (rests[rests.len() - 1] - rests[0]);
        Some(Self { live: live as i64, explained: explained as i64 })
    }
}

/// The live bytes of each dump as if no thread had ended. A thread's stack has up to 1 MB, and
/// freeing it must not hide growth elsewhere.
fn live_with_ended_stacks(facts: &Facts) -> Vec<u64> {
    let with_ended = facts.dumps.iter().scan(0, |most: &mut u64, dump| {
        *most = dump.stack_bytes.max(*most);
        Some(dump.live_bytes + (*most - dump.stack_bytes))
    });
    with_ended.collect()
}

/// For each dump, the live bytes that are neither loaded code nor in the `explained` holders. Only
/// the differences between these figures mean anything.
fn unexplained_bytes(facts: &Facts, explained: &[&HolderFacts]) -> Vec<f64> {
    let mut rests: Vec<f64> = live_with_ended_stacks(facts)
        .iter()
        .zip(&facts.dumps)
        .map(|(&live, it)| live as f64 - it.code_bytes as f64)
        .collect();
    let mut evaluated = 0.0;
    for (rest, pair) in rests.iter_mut().skip(1).zip(facts.dumps.windows(2)) {
        evaluated += evaluated_bytes(&pair[0], &pair[1]);
        *rest += evaluated;
    }
    for series in explained.iter().filter_map(|holder| holder.series.as_ref()) {
        let entry_bytes = ratio(series.gained.bytes, series.gain());
        rests
            .iter_mut()
            .zip(&series.sizes)
            .for_each(|(rest, &size)| *rest -= entry_bytes * size as f64);
    }
    rests
}

/// The bytes of code that came between two dumps, and that neither new source files nor running old
/// code explain. A `class_eval` in each request leaves such code, which can be a leak like any
/// other.
fn evaluated_bytes(before: &DumpFacts, after: &DumpFacts) -> f64 {
    let code = after.code_bytes.saturating_sub(before.code_bytes);
    let beyond = (code - exemptions::loaded_code_bytes(before, after).unwrap_or(code)) as f64;
    // Call caches keep coming for long after the last file was loaded, but by much less than this.
    if beyond > STILL_BOOTING * before.code_bytes as f64 {
        return beyond;
    }
    // Of a smaller gain, only the share that comes from defining code is counted.
    let defined = after.defined_objects.saturating_sub(before.defined_objects);
    beyond * ratio(defined, after.code_objects.saturating_sub(before.code_objects).max(defined))
}

/// A dump's index and its time, as in [`clock::Moments`].
type Moment = (usize, f64);

/// The part of the heap that no finding explains, in each dump.
struct Rest {
    /// See [`unexplained_bytes`].
    unexplained: Vec<f64>,
    /// See [`live_with_ended_stacks`].
    live: Vec<u64>,
}

impl Rest {
    /// The unexplained bytes that came between two dumps, but no more than the whole heap gained.
    fn gain(&self, (from, _): Moment, (to, _): Moment) -> f64 {
        let of_heap = self.live[to] as f64 - self.live[from] as f64;
        (self.unexplained[to] - self.unexplained[from]).min(of_heap)
    }

    /// Whether it gained `least` bytes both before and after the middle dump, and is not levelling
    /// off. With only two dumps, `middle` is `first`, and one gain is enough.
    fn keeps_growing(&self, [first, middle, last]: [Moment; 3], least: f64) -> bool {
        let (early, late) = (self.gain(first, middle), self.gain(middle, last));
        let pace = late / (last.1 - middle.1) * (middle.1 - first.1) / early;
        late >= least
            && (middle == first || (early >= least && Shape::of_pace(pace) != Shape::Level))
    }
}

/// A doubt if the dumps show growth that the `explained` holders do not account for. That growth
/// either keeps going, or is one notable step, as when one more big export is kept.
pub fn unexplained_in_dumps(
    facts: &Facts,
    explained: &[&HolderFacts],
    min_bytes: u64,
) -> Option<Doubt> {
    if facts.dumps.is_empty() {
        return None;
    }
    let rest = Rest {
        unexplained: unexplained_bytes(facts, explained),
        live: live_with_ended_stacks(facts),
    };
    let (moments, _) = clock::for_sizes(facts, &rest.live);
    let later = Some(curve::after_warm_up(&moments)).filter(|later| later.len() > 1)?;
    let (first, middle, last) = (later[0], later[(later.len() - 1) / 2], later[later.len() - 1]);
    let least = min_bytes.saturating_mul(UNEXPLAINED_WEIGHT) as f64;
    if rest.keeps_growing([first, middle, last], least) {
        return Some(Doubt::Unexplained { bytes: rest.gain(first, last) as u64 });
    }
    // A holder that filled early is credited with what its entries weigh now, which hides that the
    // entries themselves keep growing. The last three dumps alone still show it.
    let least_late = least.max(LATE_UNEXPLAINED_SHARE * rest.live[last.0] as f64);
    if let Some(&three) = later.last_chunk()
        && rest.keeps_growing(three, least_late)
    {
        return Some(Doubt::Unexplained { bytes: rest.gain(three[0], last) as u64 });
    }
    let (size, step) = (rest.live[first.0] as f64, rest.gain(first, last));
    (step >= least && NOTABLE.is_exceeded(size, size + step))
        .then_some(Doubt::UnexplainedStep { bytes: step as u64 })
}

/// A doubt if the recording's log shows growth that the dumps do not account for. The log also
/// covers the time before the first dump and after the last.
///
/// `objects` is how many the holders with a finding have gained. Together with new code, they must
/// explain half of the log's rise.
pub fn unexplained_in_log(facts: &Facts, objects: u64) -> Option<Doubt> {
    let log = facts.log.as_ref()?;
    if let Some((from, to)) = log.swelling {
        return Some(Doubt::Swelled { from, to });
    }
    let (from, to) = log.rising_objects?;
    let code = facts.dumps.last()?.code_objects.saturating_sub(facts.dumps[0].code_objects);
    (2 * (objects + code) < to.saturating_sub(from)).then_some(Doubt::LogRises { from, to })
}
