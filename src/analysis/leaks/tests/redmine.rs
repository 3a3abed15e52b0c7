//! Redmine's workers as `corpus/replay` saved them: the facts of their dumps after each one, and the
//! rest of their recordings. Unmodified Redmine does not leak.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::analysis::diagnosis::{self, CauseKind, DumpVerdict, Kind};
use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::Facts;
use crate::analysis::leaks::verdict::{Judgement, Standing, Verdict};
use crate::recording::RecordedProcess;

#[derive(Deserialize)]
struct Worker {
    run: String,
    leaks: bool,
    /// By their names.
    files: BTreeMap<String, String>,
    /// After each dump, oldest first.
    moments: Vec<Moment>,
}

#[derive(Deserialize)]
struct Moment {
    seconds: f64,
    /// How many lines the log had.
    samples: usize,
    facts: Facts,
}

static WORKERS: LazyLock<Vec<Worker>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/facts/redmine.jsonl.zst");
    let lines = zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
});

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
    /// Its age, its diagnosis and the kinds of its causes after each dump.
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
