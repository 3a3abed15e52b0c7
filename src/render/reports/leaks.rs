//! The report of `leaks`: the verdict, then each suspect with what is needed to fix it.

use super::explanation;
use super::history::{LIVES, write_earlier_runs};
use super::summary::accumulation_table;
use super::suspect::write_suspects;
use crate::analysis::leaks::follow_up::{next_step, undecided_besides};
use crate::analysis::leaks::{BoundedHolder, Leaks, Suspect, Verdict};
use crate::render::page::{Page, first_few, prefixed};
use crate::render::report::View;
use crate::util::units::{self, counted};

/// Suspects shown unless `--limit` says otherwise.
pub(super) const SUSPECTS: usize = 5;
/// Holders named in a line that lists those that are not suspects.
const NAMED_HOLDERS: usize = 4;
/// A smaller part of the heap is not worth naming among what was left out.
const LEAST_NAMED_BYTES: u64 = 10_000;

pub fn page(leaks: &Leaks, view: &View) -> Page {
    let mut page = Page::default();
    page.heading(headline(leaks));
    let (shown, left_out) = view.split(leaks.suspects(), SUSPECTS);
    if leaks.verdict == Verdict::None {
        page.faint(capitalized(&leaks.reasons[0].text));
    }
    if let Some(ended) = &leaks.ended {
        page.plain(format!("This is process {}, which {}.", ended.pid, ended.end_in_words()));
    }
    write_earlier_runs(&mut page, &leaks.earlier_runs, view.max_rows(LIVES));
    write_suspects(&mut page, shown);
    page.gap();
    if !left_out.is_empty() {
        let more = counted(left_out.len() as u64, "more suspect");
        page.plain(format!("({more}; --limit 0 shows all)"));
    }
    if !leaks.accumulation.is_empty() {
        page.heading("Where memory piles up");
        page.table(accumulation_table(&leaks.accumulation));
        page.gap();
    }
    if let undecided @ [_, ..] = undecided_besides(leaks) {
        let names = first_few(undecided.iter().map(undecided_name), NAMED_HOLDERS);
        page.plain(format!("Cannot tell: {names}"));
    }
    if !leaks.bounded.is_empty() {
        let names = first_few(leaks.bounded.iter().map(bounded_name), NAMED_HOLDERS);
        page.plain(format!("Looks bounded: {names}"));
    }
    if let Some(parts) = left_out_in_words(leaks) {
        page.faint(format!("Left out: {parts}"));
    }
    if let Some(explanation) = &leaks.explanation {
        explanation::write(&mut page, explanation, leaks, view);
    }
    if let Some((advice, command)) = next_step(leaks) {
        page.next_step(&advice, &command);
    }
    page
}

fn undecided_name(suspect: &Suspect) -> String {
    format!("{} {}", suspect.plain_title(), units::bytes(suspect.retained.bytes))
}

fn bounded_name(holder: &BoundedHolder) -> String {
    format!(
        "{} {} ({})",
        holder.title,
        units::bytes(holder.retained.bytes),
        holder.bound.in_words()
    )
}

pub fn capitalized(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// The verdict in one line.
pub fn headline(leaks: &Leaks) -> String {
    let generations = leaks
        .generations
        .map(|(boot, last)| format!("{} since boot", counted((last - boot).into(), "GC run")));
    let dumps = (leaks.dumps.len() > 1).then(|| counted(leaks.dumps.len() as u64, "dump"));
    let period = match &leaks.period {
        Some(period) => {
            let work = period.work.as_ref().map(|(runs, kind)| counted(*runs, kind));
            let time = units::duration(period.seconds);
            format!("{} in {time}{}", dumps.unwrap_or_default(), prefixed(" and ", work))
        }
        None => dumps.into_iter().chain(generations).collect::<Vec<_>>().join(" and "),
    };
    let (found, size) = (leaks.suspects().len() as u64, units::bytes(leaks.suspect_bytes));
    let rss = leaks
        .native_growth
        .map(|(from, to)| format!("RSS grew from {} to {}", units::bytes(from), units::bytes(to)));
    let verdict = match (leaks.verdict, leaks.doubt) {
        (Verdict::None, _) if let Some(rss) = &rss => {
            return format!("No leak found in Ruby's objects over {period}, but {rss}");
        }
        (Verdict::Leak, _) => {
            format!("Likely leak: {}, {size}, over {period}", counted(found, "suspect"))
        }
        (Verdict::None, _) => format!("No leak found over {period}"),
        (Verdict::Unknown, None) => {
            format!("Cannot tell yet: {}, {size}, over {period}", counted(found, "candidate"))
        }
        (Verdict::Unknown, Some(doubt)) => format!("Cannot tell: {}", doubt.in_words()),
    };
    verdict + &prefixed("; outside Ruby's objects, ", rss)
}

/// The parts of the heap that were not searched for leaks: `boot 12 MB, garbage 3.1 MB`.
pub fn left_out_in_words(leaks: &Leaks) -> Option<String> {
    let left = &leaks.left_out;
    let parts = [
        ("boot", left.boot),
        ("late code loading", left.code_loading),
        ("allocation tracer", left.tracer),
        ("garbage", left.garbage),
    ];
    let parts = parts.iter().filter(|(_, bytes)| *bytes >= LEAST_NAMED_BYTES);
    let parts: Vec<String> =
        parts.map(|(name, bytes)| format!("{name} {}", units::bytes(*bytes))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
