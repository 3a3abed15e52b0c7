//! Runs the rules on the saved facts of every program in `corpus/`, under every condition, such as
//! idle periods or late tracing. `fixtures/facts/README.md` says how to save them again.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::Facts;
use crate::analysis::leaks::verdict::{Judgement, Verdict};

/// One program under one condition.
#[derive(Deserialize)]
pub struct Run {
    pub name: String,
    pub condition: String,
    /// Whether the program leaks, by its own label. `corpus/run --verify` checks the labels by
    /// measurement.
    pub leaks: bool,
    /// The facts of the last dump by itself.
    pub alone: Facts,
    /// The facts of all three dumps.
    pub series: Facts,
}

pub static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/facts/corpus.jsonl.zst");
    let lines = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
});

pub fn verdict(facts: &Facts) -> Verdict {
    Judgement::of(facts, DEFAULT_MIN_BYTES).verdict
}

#[test]
fn saved_facts_never_get_the_opposite_verdict() {
    let mut wrong = Vec::new();
    for run in RUNS.iter() {
        let opposite = if run.leaks { Verdict::None } else { Verdict::Leak };
        for facts in [&run.alone, &run.series].into_iter().filter(|it| verdict(it) == opposite) {
            wrong.push((&run.name, &run.condition, facts.dumps.len(), opposite));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn saved_facts_of_three_dumps_are_nine_tenths_decided_under_every_condition() {
    let mut conditions: BTreeMap<&str, (usize, Vec<&str>)> = BTreeMap::new();
    for run in RUNS.iter() {
        let (runs, undecided) = conditions.entry(&run.condition).or_default();
        *runs += 1;
        undecided.extend((verdict(&run.series) == Verdict::Unknown).then_some(&*run.name));
    }
    assert_eq!(conditions.len(), 8);
    for (condition, (runs, undecided)) in conditions {
        assert!(runs >= 50 && 10 * undecided.len() <= runs, "{condition}: {undecided:?} of {runs}");
    }
}
