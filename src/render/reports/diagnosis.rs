//! The report of `diagnose`: each cause with its line and its advice, and where the memory is.

use super::history::{LIVES, write_history};
use super::interpretation::write_interpretation;
use super::sampled::{line_fields, write_peak};
use super::suspect::with_source;
use crate::analysis::diagnosis::{
    Cause, CauseKind, Culprit, Diagnosis, Kind, Outcome, Part, Parts, ProcessDiagnosis,
};
use crate::recording::{Ending, Lifetime, WorkTotals};
use crate::render::page::{Page, Tone, prefixed};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::shell;
use crate::util::units::{self, bytes, count, ratio};

const PROCESS_ROWS: usize = 8;

pub fn headline(process: &ProcessDiagnosis) -> &'static str {
    let Some(cause) = process.main_cause() else {
        return match process.kind {
            Kind::Healthy => "Healthy: nothing keeps growing",
            Kind::Unknown => "Unknown: this input cannot tell",
            _ => "Growth: memory keeps rising, and this input cannot say why",
        };
    };
    match (cause.kind(), cause.culprits.first().map(|it| it.outcome)) {
        (CauseKind::Leak, _) => "Leak: live Ruby objects keep growing",
        (CauseKind::Native, _) => "Native growth: memory outside Ruby's objects keeps growing",
        (_, Some(Outcome::EndedWithFork)) => "Bloat: a job needed a lot at once, in its own fork",
        (_, Some(Outcome::Peak)) => "Bloat: something needed a lot at once, and gave it back",
        (CauseKind::Bloat, _) if process.kill.is_some() => "Bloat: something needed a lot at once",
        (CauseKind::Bloat, _) => {
            "Bloat: something needed a lot at once, and the process stayed large"
        }
        (CauseKind::Fragmentation, _) => "Fragmentation: what grew is free, but not given back",
        (CauseKind::Uncollected, _) => {
            "Growth: dead objects hold C memory, and Ruby does not collect them"
        }
        (CauseKind::Unshared, _) => "Growth: pages that the workers shared are turning private",
        (CauseKind::Jit, _) => "Growth: YJIT is compiling more and more code",
        (CauseKind::HugePages, _) => "Growth: transparent huge pages make it big",
    }
}

fn cause_label(kind: CauseKind) -> &'static str {
    match kind {
        CauseKind::Native => "C memory",
        CauseKind::Uncollected => "uncollected C memory",
        CauseKind::Unshared => "unshared pages",
        CauseKind::Jit => "YJIT",
        CauseKind::HugePages => "huge pages",
        _ => kind.name(),
    }
}

fn write_cause(page: &mut Page, number: usize, cause: &Cause) {
    let rate = cause.finding.bytes_per_hour.map(|it| format!(", about +{} an hour", bytes(it)));
    let (label, size) = (cause_label(cause.kind()), bytes(cause.finding.bytes));
    page.gap();
    page.line(Tone::Strong, format!("{number}. {size} {label}{}", rate.unwrap_or_default()));
    let mut fields = vec![("evidence", cause.evidence.clone())];
    fields.extend(cause.store.as_ref().map(|it| (it.label, with_source(&it.place))));
    fields.extend(cause.storing_work.clone().map(|name| ("during", name)));
    fields.extend(line_fields(&cause.lines));
    fields.extend(cause.culprits.iter().flat_map(culprit_fields));
    for advice in &cause.advice {
        fields.push(("to do", advice.text.clone()));
        fields.extend(advice.command.clone().map(|command| ("", command)));
    }
    page.fields(3, fields);
}

pub fn page(diagnosis: &Diagnosis, view: &View) -> Page {
    let mut page = Page::default();
    write_interpretation(&mut page, diagnosis.interpretation.as_ref());
    write_history(&mut page, &diagnosis.history, view.max_rows(LIVES));
    write_way_to_kill(&mut page, diagnosis);
    page.heading(headline(&diagnosis.processes[0]));
    write_causes(&mut page, &diagnosis.processes[0]);
    write_tables(&mut page, diagnosis, view.max_rows(PROCESS_ROWS));
    write_advice(&mut page, &diagnosis.processes[0]);
    page
}

/// Gives the command that diagnoses the killed process, if this report is about another.
fn write_way_to_kill(page: &mut Page, diagnosis: &Diagnosis) {
    let Some(kill) = diagnosis.other_killed_process().and_then(|it| it.kill.as_ref()) else {
        return;
    };
    page.plain("The causes in this report are those of another process. To see what filled the killed one:");
    page.line(Tone::Code, format!("  heapscope diagnose {}", shell::word(&kill.path)));
}

/// Which process it is and how it grew, and then each cause with its line and its advice.
pub fn write_causes(page: &mut Page, worst: &ProcessDiagnosis) {
    page.plain(format!("  {}{}", worst.name, prefixed(": ", sizes(worst))));
    worst.evidence.iter().for_each(|text| page.plain(format!("  {text}")));
    (1..).zip(&worst.causes).for_each(|(number, cause)| write_cause(page, number, cause));
    if let Some(spike) = &worst.spike {
        page.gap();
        page.fields(2, culprit_fields(spike));
    }
}

/// What filled the peak, the parts of RSS, the requests and jobs, and the other processes.
pub fn write_tables(page: &mut Page, diagnosis: &Diagnosis, most_processes: usize) {
    let worst = &diagnosis.processes[0];
    worst.peak.iter().for_each(|peak| write_peak(page, peak));
    write_parts(page, worst);
    write_work(
        page,
        &worst.notable_work(),
        if worst.peak.is_some() { "at the peak" } else { "RSS grew" },
    );
    write_processes(page, diagnosis, most_processes);
}

/// The advice that belongs to no one cause.
pub fn write_advice(page: &mut Page, worst: &ProcessDiagnosis) {
    for advice in &worst.advice {
        page.gap();
        page.plain(&advice.text);
        advice.command.iter().for_each(|command| page.line(Tone::Code, format!("  {command}")));
    }
}

/// `RSS 252 MB → 433 MB in 89 min, at most 450 MB`
fn sizes(process: &ProcessDiagnosis) -> Option<String> {
    let (first, last) = (process.first_rss_bytes?, process.last_rss_bytes?);
    let time = prefixed(" in ", process.seconds.map(units::duration));
    let peak = prefixed(", at most ", process.notable_peak_bytes().map(bytes));
    let swap = prefixed(", swap ", Some(process.swap_bytes).filter(|&it| it > 0).map(bytes));
    Some(format!("RSS {} → {}{time}{peak}{swap}", bytes(first), bytes(last)))
}

/// A step is dated by its end. For one that took a while, this says when to look in a request log.
fn lead_time(step: &Culprit) -> String {
    let seconds = step.moments.1 - step.moments.0;
    let is_long = step.has_clock && seconds >= 2.0;
    prefixed("; the rise began ", is_long.then(|| units::duration(seconds) + " earlier"))
}

fn culprit_fields(culprit: &Culprit) -> Vec<(&'static str, String)> {
    let when = match culprit.has_clock {
        true => format!("after {}", units::duration(culprit.moments.1)),
        false => format!("at sample {}", count(culprit.moments.1 as u64 + 1)),
    };
    let time = culprit.time.filter(|&it| it >= 1e9).map(|it| units::clock_time((it * 1e3) as u64));
    let (when, size) = (when + &prefixed(", at ", time), bytes(culprit.bytes));
    let mut fields = vec![match culprit.outcome {
        Outcome::Stayed | Outcome::Fatal => {
            ("step", format!("+{size} {when}{}", lead_time(culprit)))
        }
        Outcome::StayedAfterLongRun => ("run", format!("+{size}, ending {when}")),
        Outcome::GivenBack => ("spike", format!("to {size} {when}, which was given back")),
        Outcome::Peak => ("peak", format!("+{size} {when}")),
        Outcome::EndedWithFork => ("fork", format!("+{size} {when}")),
    }];
    if !culprit.lines.is_empty() {
        return [fields, line_fields(&culprit.lines)].concat();
    }
    fields.extend(culprit.work.as_ref().map(|(name, percent)| {
        let certainty = match percent {
            Some(percent) if culprit.is_work_certain() => {
                format!("it had {percent}% of the CPU time meanwhile")
            }
            Some(percent) => {
                format!("not sure: it had {percent}% of the CPU time, and other threads the rest")
            }
            None => "it was running as memory rose".to_owned(),
        };
        ("during", format!("{name} ({certainty})"))
    }));
    fields.extend(
        culprit
            .line
            .as_ref()
            .map(|spot| (if spot.is_near { "near" } else { "at" }, with_source(&spot.place))),
    );
    fields
}

/// `part` is one of `parts`. Only a process that was asked at a dump has an `allocator`.
pub fn part_label(part: Part, parts: &Parts, allocator: Option<&str>) -> String {
    match (part, allocator) {
        (Part::RubyLive, None) if parts.bytes(&[Part::Files]) == 0 => {
            "Ruby's slots in use, without what they own".to_owned()
        }
        (Part::RubyLive, _) => "live Ruby objects".to_owned(),
        (Part::RubyFreeSlots, _) => "Ruby's free slots".to_owned(),
        (Part::MallocFree, allocator) => {
            format!("free in malloc ({})", allocator.unwrap_or_default())
        }
        (Part::Native, _) => "C memory in use".to_owned(),
        (Part::Jit, _) => "YJIT's code and data".to_owned(),
        (Part::HugePages, _) => "unused parts of huge pages".to_owned(),
        (Part::Tracer, _) => "the allocation tracer, gone with --no-trace".to_owned(),
        (Part::Files, _) => "mapped files".to_owned(),
        (Part::Other, Some(allocator)) if !parts.knows_malloc() => {
            format!("C memory, in use or free: malloc ({allocator}) could not be asked")
        }
        (Part::Other, Some(_)) => {
            "not measured: stacks, and all growth since the last dump".to_owned()
        }
        (Part::Other, None) => "not known from this input".to_owned(),
    }
}

pub(super) fn write_parts(page: &mut Page, process: &ProcessDiagnosis) {
    let (parts @ [_, _, ..], Some(rss)) = (&process.parts.0[..], process.last_rss_bytes) else {
        return;
    };
    let row = |&(part, bytes): &(Part, u64)| {
        vec![
            Cell::Bytes(bytes),
            Cell::Share(bytes, rss),
            Cell::Bar(ratio(bytes, rss)),
            Cell::Text(part_label(part, &process.parts, process.allocator.as_deref())),
        ]
    };
    page.gap();
    page.table(
        Table::of(&["bytes", "share", "", "where RSS is"], parts.iter().map(row)).in_order(),
    );
}

fn write_work(page: &mut Page, work: &[&WorkTotals], growth_heading: &'static str) {
    let row = |it: &WorkTotals| {
        vec![
            Cell::Bytes(it.grew_bytes),
            Cell::Count(it.objects),
            Cell::Count(it.runs),
            Cell::Text(it.name.clone()),
        ]
    };
    if !work.is_empty() {
        page.gap();
        page.table(Table::of(
            &[growth_heading, "allocations", "runs", "request or job"],
            work.iter().copied().map(row),
        ));
    }
}

/// `killed`, or `exit, earlier run`.
fn ending_label(life: &Lifetime) -> String {
    let how = life.ending.as_ref().map_or("-", Ending::name);
    if life.is_latest_run { how.to_owned() } else { format!("{how}, earlier run") }
}

fn write_processes(page: &mut Page, diagnosis: &Diagnosis, most: usize) {
    let processes @ [_, _, ..] = &diagnosis.processes[..] else { return };
    let shows_endings = processes
        .iter()
        .filter_map(|it| it.lifetime.as_ref())
        .any(|it| !it.is_latest_run || matches!(it.ending, Some(Ending::Killed | Ending::Exec)));
    let row = |it: &ProcessDiagnosis| {
        let kind = if it.is_supervisor { "supervises" } else { it.kind.name() };
        let mut sizes = vec![it.first_rss_bytes, it.last_rss_bytes];
        sizes.extend(diagnosis.server.map(|_| it.private_bytes));
        let sizes = sizes.into_iter().map(|it| it.map_or(Cell::Empty, Cell::Bytes));
        let texts = match it.lifetime.as_ref().filter(|_| shows_endings) {
            Some(life) => vec![ending_label(life), format!("{} {}", life.path, life.title)],
            None => vec![it.name.clone()],
        };
        sizes.chain([kind.to_owned()].into_iter().chain(texts).map(Cell::Text)).collect()
    };
    let mut headings = vec!["first RSS", "last RSS"];
    headings.extend(diagnosis.server.map(|_| "private"));
    headings.push("diagnosis");
    headings.extend(shows_endings.then_some("ended"));
    headings.push("process");
    page.gap();
    page.table(Table::of(&headings, processes.iter().take(most).map(row)).in_order());
    if let more @ 1.. = processes.len().saturating_sub(most) {
        page.faint(format!("({more} more; --limit 0 lists all)"));
    }
    if let Some(server) = diagnosis.server {
        page.plain(format!(
            "Together {} processes took {} (PSS){}, the most that was measured. Their RSS adds up to {}, since it counts shared pages in each.",
            server.processes,
            bytes(server.pss_bytes),
            prefixed(" and swap of ", Some(server.swap_bytes).filter(|&it| it > 0).map(bytes)),
            bytes(server.rss_bytes)
        ));
    }
}
