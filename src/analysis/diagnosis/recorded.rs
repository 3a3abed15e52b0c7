//! Holds what a recorded process's log suggests against what its dumps and its account measured.

use super::parts::{Measured, Part, Parts};
use super::shape::{moments, series};
use super::{Culprit, Kind, ProcessDiagnosis, advice};
use crate::analysis::course::{Course, RSS_NOISE};
use crate::analysis::leaks::{Doubt, Leaks, Verdict};
use crate::memory_log::Sample;
use crate::recording::{Ending, RecordedProcess};
use crate::ruby::SourceRoots;
use crate::util::units::{self, counted};

/// A leak that is less than this share of the rise is not why the process is big.
const MAIN_SHARE: f64 = 0.25;
/// What a bare Ruby has outside its objects. That is no part of any rise.
const RUBYS_OWN_C_BYTES: u64 = 6_000_000;
/// Pages that turn private count once they are this share of RSS.
const UNSHARED_SHARE: f64 = 0.25;
/// Holders that may leak leave a process in doubt once they are this share of its live objects.
const DOUBTFUL_SHARE: f64 = 0.01;

pub fn verdict_in_words(leaks: &Leaks) -> String {
    match (leaks.verdict, leaks.suspects().first()) {
        (Verdict::None, _) => "the dumps show no leak".to_owned(),
        (verdict, Some(suspect)) => {
            let what = if verdict == Verdict::Leak { "a leak" } else { "what may be a leak" };
            let line = suspect
                .line_to_edit()
                .map(|(site, how)| format!(", {how} {site}"))
                .unwrap_or_default();
            format!(
                "the dumps show {what}: {}, {}{line}",
                suspect.plain_title(),
                units::bytes(suspect.retained.bytes)
            )
        }
        _ => format!("the dumps alone cannot tell whether it leaks: {}", leaks.reasons[0].text),
    }
}

impl ProcessDiagnosis {
    pub fn of_recorded(process: &RecordedProcess, leaks: Option<&Leaks>) -> Self {
        let mut diagnosis = Self::of_samples(&process.name(), process.samples());
        diagnosis.lifetime = Some(process.lifetime());
        diagnosis.peak_rss_bytes = process.peak_rss();
        if process.is_outline {
            diagnosis.lives.clear();
            diagnosis.parts = Parts::default();
            diagnosis.evidence =
                vec!["its log was not read; name its directory to judge it".to_owned()];
            return diagnosis;
        }
        diagnosis.work.clone_from(&process.work.units);
        diagnosis.work.sort_by(|a, b| {
            (b.grew_bytes, b.objects, &a.name).cmp(&(a.grew_bytes, a.objects, &b.name))
        });
        diagnosis.allocator = process.account.as_ref().map(|it| it.allocator.clone());
        let is_accounted = diagnosis.account_for(process, leaks);
        if is_accounted {
            diagnosis.judge_parts(process);
        } else if diagnosis.kind == Kind::Native {
            let reason = "memory grew outside Ruby's slots, and no dump since shows in what";
            diagnosis.conclude(Kind::Growth, reason.to_owned());
        }
        if process.was_killed() {
            diagnosis.judge_kill(process);
        }
        diagnosis.judge_job_forks(process);
        diagnosis.judge_sharing(process);
        leaks.into_iter().for_each(|leaks| diagnosis.judge_dumps(leaks));
        let lacks_end = process.description.ending == Some(Ending::Unknown);
        if (process.log.reading.is_damaged() || lacks_end) && diagnosis.kind == Kind::Healthy {
            diagnosis.conclude(
                Kind::Unknown,
                "what is left of its log is level, but part of it is lost".to_owned(),
            );
        }
        diagnosis.note_ending(process);
        diagnosis
    }

    /// Adds the work and the lines behind its steps and its kill, and what to do.
    pub fn explained(
        mut self,
        process: &RecordedProcess,
        roots: &SourceRoots,
        full_paths: bool,
    ) -> Self {
        // Where all is free in many small steps, no one of them is to blame.
        self.culprits.retain(|_| self.kind != Kind::Fragmentation);
        self.name_culprits(process, roots, full_paths);
        self.advice = advice::of_recorded(&self, process);
        self
    }

    /// For a process that is level, but of which the rest of the recording casts doubt.
    pub fn withhold_health(&mut self, reason: String) {
        self.conclude(Kind::Unknown, reason);
    }

    fn rise(&self) -> u64 {
        self.lives.last().map_or(0, |life| life.rise)
    }

    /// Puts a better reason in the place of the log's.
    pub(super) fn conclude(&mut self, kind: Kind, reason: String) {
        self.evidence.retain(|text| self.lives.iter().all(|life| life.reason != text));
        self.evidence.push(reason);
        self.kind = kind;
    }

    /// Says whether the account is recent enough to explain the rise.
    fn account_for(&mut self, process: &RecordedProcess, leaks: Option<&Leaks>) -> bool {
        let Some(last) = process.samples().iter().rev().find(|it| it.rss_bytes.is_some()) else {
            return false;
        };
        let account = process.account.as_ref();
        let then = account
            .and_then(|account| process.samples().iter().find(|it| it.dump == Some(account.dump)));
        let measured = Measured {
            account,
            live_slots: then.unwrap_or(last).live_slots.unwrap_or(0),
            tracer_table_bytes: leaks.map_or(0, |it| it.left_out.tracer),
            live_bytes: leaks.and_then(|it| it.live_bytes.last().copied()),
            are_pages_from_malloc: ["2.", "3.0"]
                .iter()
                .any(|it| process.description.ruby.starts_with(it)),
        };
        self.parts = Parts::of(last, &measured);
        let since = then.and_then(|then| Some(last.rss_bytes?.saturating_sub(then.rss_bytes?)));
        since.is_some_and(|since| since <= self.rise() / 3)
    }

    /// A part can be what grew only if it is at least half as big as the rise.
    fn judge_parts(&mut self, process: &RecordedProcess) {
        let Some(life) = self.lives.last() else { return };
        // Objects can leak, and all of them together still be too few to be why it is big.
        let is_minor_leak = self.kind == Kind::Leak
            && (self.parts.bytes(&[Part::RubyLive]) as f64) < MAIN_SHARE * life.rise as f64;
        let is_open = matches!(self.kind, Kind::Native | Kind::Growth)
            || (life.has_risen && life.steps.is_empty() && self.kind == Kind::Unknown)
            || (life.has_risen && is_minor_leak);
        let stepped: u64 = self.culprits.iter().map(|it| it.bytes).sum();
        let is_staircase = self.kind == Kind::Bloat && 2 * stepped < life.rise;
        let is_filled = self.kind == Kind::Healthy && life.has_risen;
        let (rise, are_objects_level) = (life.rise, life.are_objects_level == Some(true));
        let free = self.parts.bytes(&[Part::MallocFree, Part::RubyFreeSlots]);
        let (outside, live) =
            (self.parts.bytes(&[Part::Native, Part::Other]), self.parts.bytes(&[Part::RubyLive]));
        let was_asked = process.account.as_ref().is_some_and(|it| it.trimmed_bytes.is_some());
        let is_by_work =
            self.work.first().and_then(|it| it.step).is_some_and(|it| it.own_bytes() >= rise / 3);
        let of_tracer = self.parts.bytes(&[Part::Tracer]);
        let rose = format!("memory rose by {}", units::bytes(rise));
        let is_by_tracer = of_tracer > 0
            && rise <= 2 * of_tracer
            && are_objects_level
            && outside.saturating_sub(RUBYS_OWN_C_BYTES) < rise / 2;
        // The tracer's table doubles now and then, which makes even a small rise uneven.
        let is_uneven = self.kind == Kind::Unknown && life.steps.is_empty();
        if !(is_open || is_staircase || is_filled || (is_uneven && is_by_tracer)) {
            return;
        }
        let is_growing = matches!(self.kind, Kind::Native | Kind::Growth);
        if is_by_tracer {
            self.conclude(
                Kind::Healthy,
                format!("{rose}, which is what tracing allocations costs"),
            );
        } else if free >= rise / 2 && free >= outside && is_by_work {
            self.conclude(
                Kind::Bloat,
                format!(
                    "{rose} under a few requests or jobs, and {} is now free, but not given back",
                    units::bytes(free)
                ),
            );
        } else if free >= rise / 2 && free >= outside {
            self.conclude(
                Kind::Fragmentation,
                format!("{rose}, and {} is free, but not given back", units::bytes(free)),
            );
        } else if is_growing && outside >= rise / 2 && was_asked {
            self.conclude(
                Kind::Native,
                format!("{rose}, and {} is in use outside Ruby's accounts", units::bytes(outside)),
            );
        } else if is_growing && outside >= rise / 2 {
            let allocator = self.allocator.clone().unwrap_or_default();
            self.conclude(Kind::Growth, format!("{rose} outside Ruby's objects; this allocator ({allocator}) could not be asked whether that is in use or free"));
        } else if is_growing && live >= rise / 2 {
            self.conclude(
                Kind::Growth,
                format!(
                    "{rose}, and Ruby's objects take {}, so it may be in large strings or arrays",
                    units::bytes(live)
                ),
            );
        }
    }

    /// Says so if it is not simply the process that runs now, or ran last.
    fn note_ending(&mut self, process: &RecordedProcess) {
        let (end, ending) = (process.lifetime().end_in_words(), &process.description.ending);
        let how = if process.was_killed() {
            " without warning, as by the OOM killer or a crash in C"
        } else {
            ""
        };
        if !process.is_latest_run {
            self.evidence.push(format!("it is of an earlier run, and {end}{how}"));
        } else if matches!(ending, Some(Ending::Killed | Ending::Exec)) {
            self.evidence.push(format!("it {end}{how}"));
        }
    }

    /// A process that forks for each job stays small itself, however much a job needs.
    fn judge_job_forks(&mut self, process: &RecordedProcess) {
        let forks = &process.work.forks;
        if forks.count == 0 {
            return;
        }
        let heavy =
            Vec::from_iter(forks.heaviest.iter().filter_map(|it| Culprit::of_fork(it, process)));
        let peak = units::bytes(forks.peak_rss_bytes.unwrap_or(0));
        let text = format!(
            "it made {} for one job each, and the biggest reached {peak}",
            counted(forks.count, "fork")
        );
        if heavy.first().is_some_and(|it| self.kind <= Kind::Unknown || it.bytes > self.rise()) {
            self.conclude(Kind::Bloat, text);
        } else {
            self.evidence.push(text);
        }
        self.culprits.extend(heavy);
        self.culprits.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    }

    /// A forked worker's RSS stays level while it writes to the pages that it shares with its parent.
    fn judge_sharing(&mut self, process: &RecordedProcess) {
        let Some(life) = self.lives.last().filter(|_| process.description.is_forked) else {
            return;
        };
        let private =
            series(&moments(process.samples()).0, |it| Some(it.private_bytes).filter(|&it| it > 0));
        let mut measured = process.samples().iter().filter(|it| it.private_bytes > 0);
        let Some((first, last)) = measured.next().zip(measured.next_back()) else { return };
        let shared = |it: &Sample| it.rss_bytes.unwrap_or(0).saturating_sub(it.private_bytes);
        let unshared = shared(first).saturating_sub(shared(last));
        if (unshared as f64)
            < (UNSHARED_SHARE * last.rss_bytes.unwrap_or(0) as f64).max(2.0 * RSS_NOISE.1)
        {
            return;
        }
        let (from, to) = (units::bytes(first.private_bytes), units::bytes(last.private_bytes));
        let text = format!(
            "{} of shared pages turned private, which RSS does not show: private memory went from {from} to {to}",
            units::bytes(unshared)
        );
        let keeps_on =
            Course::of(&private, life.span, RSS_NOISE).is_some_and(|it| it.rise().is_some());
        self.unshared_bytes = unshared;
        if keeps_on && self.kind <= Kind::Unknown {
            self.conclude(Kind::Growth, text)
        } else {
            self.evidence.push(text)
        }
    }

    fn judge_dumps(&mut self, leaks: &Leaks) {
        let bytes = leaks.suspect_bytes as f64;
        let is_main = bytes >= MAIN_SHARE * self.rise() as f64;
        let is_doubtful =
            bytes >= DOUBTFUL_SHARE * leaks.live_bytes.last().map_or(0.0, |&it| it as f64);
        let said = verdict_in_words(leaks);
        self.has_suspect = !leaks.suspects().is_empty();
        match (leaks.verdict, self.kind) {
            (Verdict::Leak, Kind::Leak) => self.evidence.push(said),
            (Verdict::Leak, kind) if is_main || kind <= Kind::Unknown || kind == Kind::Growth => {
                self.conclude(Kind::Leak, said)
            }
            (Verdict::None, Kind::Leak) => {
                let holders = counted(leaks.bounded.len() as u64, "holder");
                self.conclude(Kind::Unknown, format!("live objects keep increasing, but the dumps show only {holders} with a bound"));
            }
            (Verdict::Unknown, Kind::Healthy) if self.has_suspect && is_doubtful => {
                self.conclude(Kind::Unknown, said)
            }
            (_, Kind::Healthy) if leaks.doubt == Some(Doubt::NoWork) => {
                self.conclude(Kind::Unknown, "the process did next to no work".to_owned())
            }
            (Verdict::Unknown, _) if !self.has_suspect => {}
            _ => self.evidence.push(said),
        }
    }
}
