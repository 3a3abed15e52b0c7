//! The JSON of `diagnose`.

use super::history::{EndingJson, KillJson};
use crate::analysis::diagnosis::{
    Advice, Cause, Culprit, Diagnosis, Life, Part, Peak, ProcessDiagnosis, Server,
};
use crate::analysis::sampled::Line;
use crate::memory_log::Interpretation;
use crate::recording::WorkTotals;
use crate::render::report::View;
use crate::select::place::Place;

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

fn in_one_line(advice: &Advice) -> String {
    Vec::from_iter([&advice.text].into_iter().chain(&advice.command).map(String::as_str)).join(" ")
}

objects! {
    pub struct DiagnosisJson<'a>(diagnosis: &'a Diagnosis, view: &View) {
        diagnosis: &'static str = diagnosis.processes[0].kind.name(),
        processes: Vec<ProcessJson<'a>> = view.listed(&diagnosis.processes).map(ProcessJson::of).collect(),
        server: Option<ServerJson> = diagnosis.server.map(ServerJson::of),
        kills: Vec<KillJson<'a>> = view.listed(&diagnosis.history.kills).map(KillJson::of).collect(),
        findings: &'a [String] = &diagnosis.history.findings,
        read: Option<ReadJson<'a>> = diagnosis.interpretation.as_ref().map(ReadJson::of),
    }

    pub struct ReadJson<'a>(read: &'a Interpretation) {
        memory: &'a [String] = &read.memory,
        unit: Option<&'static str> = read.unit.map(|it| it.name()),
        time: Option<&'a str> = read.time.as_ref().map(|it| it.column.as_deref().unwrap_or("line time")),
        process: &'a [String] = &read.labels,
        processes: usize = read.processes,
        seconds: Option<f64> = read.seconds.map(rounded),
        left_out: &'a [String] = &read.left_out,
    }

    struct ProcessJson<'a>(process: &'a ProcessDiagnosis) {
        name: &'a str = &process.name,
        diagnosis: &'static str = process.kind.name(),
        causes: Vec<CauseJson<'a>> = process.causes.iter().map(CauseJson::of).collect(),
        evidence: Vec<String> = process.all_evidence(),
        seconds: Option<f64> = process.seconds.map(rounded),
        bytes_per_hour: Option<u64> = process.bytes_per_hour(),
        first_rss_bytes: Option<u64> = process.first_rss_bytes,
        last_rss_bytes: Option<u64> = process.last_rss_bytes,
        peak_rss_bytes: Option<u64> = process.peak_rss_bytes,
        pss_bytes: Option<u64> = process.pss_bytes,
        private_bytes: Option<u64> = process.private_bytes,
        swap_bytes: u64 = process.swap_bytes,
        allocator: Option<&'a str> = process.allocator.as_deref(),
        parts: Vec<PartJson> = process.parts.0.iter().copied().map(PartJson::of).collect(),
        peak: Option<PeakJson<'a>> = process.peak.as_ref().map(PeakJson::of),
        restarts: usize = process.lives.len().saturating_sub(1),
        lives: Vec<LifeJson> = process.lives.iter().map(LifeJson::of).collect(),
        steps: Vec<StepJson<'a>> = process.culprits().map(StepJson::of).collect(),
        work: Vec<WorkJson<'a>> = process.work.iter().map(WorkJson::of).collect(),
        advice: Vec<String> = process.all_advice().map(in_one_line).collect(),
        saving_bytes: Option<u64> = process.saving_bytes(),
        pid: Option<u32> = process.lifetime.as_ref().map(|it| it.pid),
        path: Option<&'a str> = process.lifetime.as_ref().map(|it| it.path.as_str()),
        ending: Option<EndingJson> = process.lifetime.as_ref().and_then(EndingJson::if_ended),
        is_latest_run: bool = process.lifetime.as_ref().is_none_or(|it| it.is_latest_run),
        is_supervisor: bool = process.is_supervisor,
    }

    struct CauseJson<'a>(cause: &'a Cause) {
        kind: &'static str = cause.kind().name(),
        bytes: u64 = cause.finding.bytes,
        bytes_per_hour: Option<u64> = cause.finding.bytes_per_hour,
        work: Option<&'a str> = cause.work(),
        file: Option<&'a str> = cause.site().map(|it| it.file.path.as_str()),
        line: Option<i64> = cause.site().map(|it| it.line),
        library: Option<&'a str> = cause.main_line().and_then(|it| it.library.as_deref()),
        callers: Vec<CallerJson<'a>> = cause.main_line().iter().flat_map(|it| &it.callers).map(CallerJson::of).collect(),
        evidence: &'a str = &cause.evidence,
        advice: Vec<String> = cause.advice.iter().map(in_one_line).collect(),
    }

    struct CallerJson<'a>(place: &'a Place) {
        file: &'a str = &place.site.file.path,
        line: i64 = place.site.line,
    }

    struct PeakJson<'a>(peak: &'a Peak) {
        bytes: u64 = peak.bytes,
        time_ms: u64 = peak.time_ms,
        lines: Vec<LineJson<'a>> = peak.lines.iter().map(LineJson::of).collect(),
    }

    struct LineJson<'a>(line: &'a Line) {
        file: Option<&'a str> = line.place.as_ref().map(|it| it.site.file.path.as_str()),
        line: Option<i64> = line.place.as_ref().map(|it| it.site.line),
        library: Option<&'a str> = line.library.as_deref(),
        work: Option<&'a str> = line.work.as_deref(),
        bytes: u64 = line.bytes,
        garbage_bytes: u64 = line.garbage_bytes,
        is_rough: bool = line.is_rough,
    }

    struct PartJson((part, bytes): (Part, u64)) {
        kind: &'static str = part.name(),
        bytes: u64 = bytes,
    }

    struct LifeJson(life: &Life) {
        diagnosis: &'static str = life.kind().name(),
        seconds: Option<f64> = life.has_clock.then(|| rounded(life.span)),
    }

    struct StepJson<'a>(culprit: &'a Culprit) {
        bytes: u64 = culprit.bytes,
        stayed: bool = culprit.outcome.has_stayed(),
        at_seconds: Option<f64> = culprit.has_clock.then(|| rounded(culprit.moments.1)),
        work: Option<&'a str> = culprit.work.as_ref().map(|it| it.0.as_str()),
        cpu_share: Option<f64> = culprit.work.as_ref().and_then(|it| it.1).map(|it| it as f64 / 100.0),
        file: Option<&'a str> = culprit.line.as_ref().map(|it| it.place.site.file.path.as_str()),
        line: Option<i64> = culprit.line.as_ref().map(|it| it.place.site.line),
    }

    struct WorkJson<'a>(work: &'a WorkTotals) {
        name: &'a str = &work.name,
        count: u64 = work.runs,
        grew_bytes: u64 = work.grew_bytes,
        allocated_objects: u64 = work.objects,
    }

    struct ServerJson(server: Server) {
        processes: u64 = server.processes,
        pss_bytes: u64 = server.pss_bytes,
        rss_bytes: u64 = server.rss_bytes,
        swap_bytes: u64 = server.swap_bytes,
    }
}
