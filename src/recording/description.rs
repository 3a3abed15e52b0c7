//! What a recording says of one process. The field names are the keys of `process.json`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Description {
    pub heapscope_recording: u64,
    pub pid: u32,
    pub parent: u32,
    pub title: String,
    pub ruby: String,
    /// When the `record` that it ran under began, in Unix milliseconds.
    pub run_ms: u64,
    /// Whether it is a fork of its parent. False in older recordings.
    pub is_forked: bool,
    /// Whether it needs no dump, since it has neither worked nor grown: a master that only looks after
    /// its workers, or a fork that ended unused. False in older recordings.
    pub is_idle: bool,
    /// `None` while it runs, if the recorder was killed, and in older recordings.
    pub ending: Option<Ending>,
    /// Oldest first.
    pub missed_dumps: Vec<MissedDumps>,
    /// What the agent could not do as it was asked to.
    pub remarks: Vec<String>,
}

impl Description {
    pub fn note_missed_dump(&mut self, number: u64, problem: &str) {
        let same = self.missed_dumps.pop_if(|it| it.problem == problem && it.last + 1 >= number);
        let (first, time_ms) = (same.map_or(number, |it| it.first), super::unix_ms());
        self.missed_dumps.push(MissedDumps {
            first,
            last: number,
            time_ms,
            problem: problem.to_owned(),
        });
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "how", content = "detail", rename_all = "snake_case")]
pub enum Ending {
    /// With this status.
    Exit(i64),
    /// By one that Ruby turns into an exception, such as `TERM`.
    Signal(String),
    /// By an exception of this class.
    Exception(String),
    #[serde(rename = "exit!")]
    Abrupt,
    /// It became another program, or a daemon.
    Exec,
    /// It was the client of a Spring server, which did the work.
    Spring,
    /// Without a word.
    Killed,
    /// It still ran when the command ended.
    Outlived,
}

/// Dumps in a row, by their numbers, that were lost for one reason.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct MissedDumps {
    pub first: u64,
    pub last: u64,
    /// Of the last, in Unix milliseconds.
    pub time_ms: u64,
    pub problem: String,
}
