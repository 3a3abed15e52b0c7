//! The objects for endings, kills and earlier runs, which several documents have.

use crate::analysis::diagnosis::Kill;
use crate::analysis::leaks::EarlierRun;
use crate::recording::{Ending, Lifetime};

impl EndingJson {
    pub fn if_ended(lifetime: &Lifetime) -> Option<Self> {
        lifetime.ending.as_ref().map(|ending| Self::of(ending, lifetime.last_seen_ms))
    }
}

objects! {
    pub struct EndingJson(ending: &Ending, time_ms: u64) {
        how: &'static str = ending.name(),
        time_ms: u64 = time_ms,
    }

    pub struct KillJson<'a>(kill: &'a Kill) {
        pid: u32 = kill.pid,
        path: &'a str = &kill.path,
        time_ms: u64 = kill.time_ms,
        seconds: f64 = kill.age_seconds,
        rss_bytes: Option<u64> = kill.rss_bytes,
        with_recorder: bool = kill.is_with_recorder,
        work: Option<&'a str> = kill.work.as_deref(),
        running_jobs: &'a [String] = &kill.running_jobs,
        file: Option<&'a str> = kill.line.as_ref().map(|it| it.place.site.file.path.as_str()),
        line: Option<i64> = kill.line.as_ref().map(|it| it.place.site.line),
    }

    pub struct EarlierRunJson<'a>(run: &'a EarlierRun) {
        pid: u32 = run.lifetime.pid,
        title: &'a str = &run.lifetime.title,
        ending: Option<EndingJson> = EndingJson::if_ended(&run.lifetime),
        peak_rss_bytes: Option<u64> = run.peak_rss_bytes,
        path: &'a str = &run.lifetime.path,
        leaked: bool = run.has_leaked,
        command: String = run.command(),
    }
}
