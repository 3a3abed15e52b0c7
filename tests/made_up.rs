//! Writes recordings of made-up lives, in the layout that the manual describes.

use serde_json::{Value, json};

use crate::support::*;

pub const HOUR_MS: u64 = 3_600_000;
/// 2026-03-01 00:00 UTC.
pub const START_MS: u64 = 1_772_323_200_000;
const SAMPLES: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    Level,
    Leak,
    Native,
    Step,
}

#[derive(Clone, Copy, Debug)]
pub struct Life {
    pub pid: u32,
    pub parent: u32,
    /// In hours from the start: when its run began, when it did, and how long it lived.
    pub run: u64,
    pub from: u64,
    pub hours: u64,
    pub curve: Curve,
    pub megabytes: u64,
    pub objects_an_hour: u64,
    /// `None` is no ending.
    pub how: Option<&'static str>,
    /// A case of `fixtures/holders`.
    pub dumps: Option<&'static str>,
}

impl Life {
    /// A busy worker that is level for ten hours.
    pub fn of_run(run: u64) -> Self {
        Self {
            pid: 7,
            parent: 1,
            run,
            from: run,
            hours: 10,
            curve: Curve::Level,
            megabytes: 200,
            objects_an_hour: 100_000_000,
            how: Some("exit!"),
            dumps: None,
        }
    }

    fn sample(&self, number: u64) -> Value {
        let grown = match self.curve {
            Curve::Level => 0,
            Curve::Leak | Curve::Native => 10 * number,
            Curve::Step => 500 * u64::from(number >= SAMPLES / 2),
        };
        let live = 500_000 + if self.curve == Curve::Leak { 50_000 * number } else { 0 };
        let rss = 1_000_000 * (self.megabytes + grown);
        json!({
            "time_ms": START_MS + self.from * HOUR_MS + self.hours * HOUR_MS * number / SAMPLES,
            "rss_bytes": rss, "peak_rss_bytes": rss, "loaded_files": 900,
            "work": self.objects_an_hour * self.hours * number / SAMPLES,
            "count": 10 * number, "major_gc_count": number,
            "heap_live_slots": live, "heap_marked_slots": live, "heap_free_slots": 1_000,
        })
    }

    /// Into `out/NAME`. The run that is written last is the latest.
    pub fn write(&self, scratch: &Scratch, name: &str) {
        let run_ms = START_MS + self.run * HOUR_MS;
        scratch.write(
            "out/recording.json",
            json!({"heapscope_recording": 1, "run_ms": run_ms}).to_string(),
        );
        let description = json!({
            "heapscope_recording": 1, "pid": self.pid, "parent": self.parent, "title": "worker",
            "ruby": "3.4.8", "run_ms": run_ms, "ending": self.how.map(|how| json!({"how": how})),
        });
        scratch.write(format!("out/{name}/process.json"), description.to_string());
        let lines = (0..=SAMPLES).map(|number| format!("{}\n", self.sample(number)));
        scratch.write(format!("out/{name}/gc.jsonl"), String::from_iter(lines));
        for (number, dump) in (1..).zip(self.dumps.into_iter().flat_map(holders)) {
            scratch.write(format!("out/{name}/000{number}.json.zst"), std::fs::read(dump).unwrap());
        }
    }
}

/// Each life's directory is its place in `lives`, from 1.
pub fn recording_of(lives: &[Life]) -> Scratch {
    let scratch = Scratch::new();
    (1..).zip(lives).for_each(|(place, life): (u32, _)| life.write(&scratch, &place.to_string()));
    scratch
}
