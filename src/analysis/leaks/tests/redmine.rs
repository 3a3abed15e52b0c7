//! Runs `leaks` and `diagnose` on the saved recordings of Redmine's workers, as they stood after
//! each dump. Unmodified Redmine does not leak, and some recordings have a leak added.
//! `corpus/replay` saves the facts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::analysis::diagnosis::{self, CauseKind, DumpVerdict, Kind};
use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::Facts;
use crate::analysis::leaks::holder_judgement::Standing;
use crate::analysis::leaks::verdict::{Judgement, Verdict};
use crate::recording::RecordedProcess;

/// One worker process of one recording.
#[derive(Deserialize)]
struct Worker {
    /// The name of the recording.
    run: String,
    /// Whether a leak was added to Redmine for it.
    leaks: bool,
    /// The text of the files in the worker's directory, such as its log, by their names.
    files: BTreeMap<String, String>,
    /// What was known after each dump, oldest first.
    moments: Vec<Moment>,
}

#[derive(Deserialize)]
struct Moment {
    /// The worker's age.
    seconds: f64,
    /// How many lines the log had.
    samples: usize,
    /// The facts of the dumps so far.
    facts: Facts,
}

static WORKERS: LazyLock<Vec<Worker>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/facts/redmine.jsonl.zst");
    let lines = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
});

/// What `diagnose` would be told about the dumps. It is made from the facts, since the dumps
/// themselves are not saved.
fn dump_verdict(facts: &Facts) -> DumpVerdict {
    let judgement = Judgement::of(facts, DEFAULT_MIN_BYTES);
    let counted = judgement.holders.iter().filter(|it| it.standing == Standing::Counts);
    let suspects = counted.filter(|holder| {
        holder.finding.is_some_and(|it| {
            judgement.verdict != Verdict::None
                && Verdict::of(Some(it.outlook()), None) == judgement.verdict
        })
    });
    let suspects = Vec::from_iter(suspects.map(|it| (it.weight.bytes, None)));
    DumpVerdict {
        verdict: judgement.verdict,
        can_show_growth: facts.dumps.len() > 1,
        has_worked: true,
        suspect_bytes: suspects.iter().map(|it| it.0).sum(),
        suspects,
        live_bytes: facts.dumps.last().unwrap().live_bytes,
        tracer_bytes: 0,
    }
}

impl Worker {
    /// For each dump, the worker's age, its diagnosis at that time, and the kinds of the causes.
    fn answers(&self) -> Vec<(f64, Kind, Vec<CauseKind>)> {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in &self.files {
            std::fs::write(directory.path().join(name), text).unwrap();
        }
        let answer = |moment: &Moment| {
            let mut process = RecordedProcess::read(directory.path().to_owned()).unwrap();
            process.log.curves.samples.truncate(moment.samples);
            let facts = diagnosis::Facts::of_recorded(&process, Some(dump_verdict(&moment.facts)));
            let judged = diagnosis::Judgement::of(&facts);
            let causes = judged.findings.causes.iter().map(|it| it.reason.kind());
            (moment.seconds, judged.kind, causes.collect())
        };
        self.moments.iter().map(answer).collect()
    }
}

#[test]
fn saved_facts_of_redmine_never_show_trouble_and_end_healthy_in_nine_runs_of_ten() {
    let mut ends_healthy: BTreeMap<&str, bool> = BTreeMap::new();
    for worker in WORKERS.iter().filter(|it| !it.leaks) {
        let answers = worker.answers();
        let is_calm = answers.iter().all(|it| it.1 <= Kind::Unknown);
        assert!(is_calm, "{}: {answers:?}", worker.run);
        *ends_healthy.entry(&worker.run).or_insert(true) &=
            answers.last().unwrap().1 == Kind::Healthy;
    }
    let healthy = ends_healthy.values().filter(|&&it| it).count();
    assert!(ends_healthy.len() >= 10 && 10 * healthy >= 9 * ends_healthy.len(), "{ends_healthy:?}");
}

#[test]
fn saved_facts_of_redmine_with_20_kb_a_request_show_the_leak_within_five_minutes() {
    let mut is_found: BTreeMap<&str, bool> = BTreeMap::new();
    for worker in WORKERS.iter().filter(|it| it.leaks) {
        let answers = worker.answers();
        assert_eq!(answers.last().unwrap().2, [CauseKind::Leak], "{}", worker.run);
        // A recording has the diagnosis of its worst worker.
        *is_found.entry(&worker.run).or_default() |=
            answers.iter().any(|it| it.0 <= 300.0 && it.1 == Kind::Leak);
    }
    assert!(!is_found.is_empty() && is_found.values().all(|&it| it), "{is_found:?}");
}
