//! Cuts one process's log where it was restarted.

use crate::memory_log::Sample;

/// Without a count of collections, a restart is a fall to less than this share.
const FALL: f64 = 0.75;
/// A jump takes at most this many samples.
const JUMP_SAMPLES: usize = 3;

pub fn lives(samples: &[Sample]) -> Vec<&[Sample]> {
    let (mut lives, mut start) = (Vec::new(), 0);
    for at in 1..samples.len() {
        let is_restart = match samples[at - 1].collections.zip(samples[at].collections) {
            Some((before, after)) => after < before,
            None => falls_for_good(&samples[start..at], &samples[at..]),
        };
        if is_restart {
            lives.push(&samples[start..at]);
            start = at;
        }
    }
    lives.push(&samples[start..]);
    lives
}

fn size(sample: &Sample) -> f64 {
    sample.own_bytes().unwrap_or(0) as f64
}

/// The end of a spike is a fall too, but it only gives back what one jump took.
fn falls_for_good(life: &[Sample], rest: &[Sample]) -> bool {
    let (high, low) = (size(&life[life.len() - 1]), size(&rest[0]));
    if low == 0.0 || low >= FALL * high {
        return false;
    }
    let Some(from) = life.iter().rposition(|it| size(it) <= low + 0.2 * (high - low)) else {
        return true;
    };
    let after_jump = life[from..].iter().take(1 + JUMP_SAMPLES).map(size).fold(0.0, f64::max);
    let is_spike = from >= JUMP_SAMPLES && after_jump >= low + 0.7 * (high - low);
    let is_dip = rest.get(1).is_some_and(|next| size(next) >= 0.97 * high);
    !is_spike && !is_dip
}
