//! The verdict, with each suspect told so that the first screen is enough to fix it.

use serde_json::{Value, json};

use super::paths::{holder_json, one_line_with_site};
use super::summary::{accumulation_json, accumulation_table};
use crate::analysis::leaks::{BoundedHolder, Doubt, Leaks, SiteShare, Suspect, Verdict};
use crate::render::json::{self, merged};
use crate::render::page::{Page, Tone, first_few};
use crate::render::report::{Report, View};
use crate::util::shell;
use crate::util::units::{self, counted};

const SUSPECTS: usize = 5;
const SITES_IN_JSON: usize = 20;
const BOUNDED: usize = 4;

impl Report for Leaks {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        page.line(Tone::Strong, headline(self));
        let (shown, left_out) = view.split(self.suspects(), SUSPECTS);
        for (index, suspect) in shown.iter().enumerate() {
            write_suspect(&mut page, index + 1, suspect);
        }
        page.gap();
        if !left_out.is_empty() {
            let more = counted(left_out.len() as u64, "more suspect");
            page.line(Tone::Plain, format!("({more}; --limit 0 shows all)"));
        }
        if !self.accumulation.is_empty() {
            page.heading("Where memory piles up");
            page.table(accumulation_table(&self.accumulation));
            page.gap();
        }
        if self.verdict == Verdict::Leak && !self.undecided.is_empty() {
            let name = |it: &Suspect| format!("{} {}", it.title, units::bytes(it.retained.bytes));
            page.line(
                Tone::Plain,
                format!("Cannot tell: {}", first_few(self.undecided.iter().map(name), BOUNDED)),
            );
        }
        if !self.bounded.is_empty() {
            let name = |it: &BoundedHolder| {
                format!("{} {} ({})", it.title, units::bytes(it.retained.bytes), it.bound.name())
            };
            page.line(
                Tone::Plain,
                format!("Looks bounded: {}", first_few(self.bounded.iter().map(name), BOUNDED)),
            );
        }
        if let Some(parts) = left_out_in_words(self) {
            page.line(Tone::Faint, format!("Left out: {parts}"));
        }
        if let Some((advice, command)) = next_step(self) {
            page.gap();
            page.line(Tone::Plain, advice);
            page.line(Tone::Plain, format!("  {command}"));
        }
        page
    }

    fn json(&self, view: &View) -> Value {
        let (shown, left_out) = view.split(self.suspects(), SUSPECTS);
        let undecided = if self.verdict == Verdict::Leak { &self.undecided[..] } else { &[] };
        let bounded = |it: &BoundedHolder| {
            let own = json!({"title": it.title, "pattern": it.bound.name(), "objects": it.retained.objects, "retained_bytes": it.retained.bytes});
            merged([own, holder_json(&it.holder)])
        };
        let left = &self.left_out;
        let next = next_step(self);
        merged([
            json!({
                "verdict": self.verdict.name(),
                "summary": headline(self),
                "suspects": shown.iter().map(suspect_json).collect::<Value>(),
                "undecided": undecided.iter().map(suspect_json).collect::<Value>(),
                "bounded": self.bounded.iter().map(bounded).collect::<Value>(),
                "accumulation_points": accumulation_json(&self.accumulation),
                "compared": self.dumps,
                "boot_generation": self.generations.map(|(boot, _)| boot),
                "last_generation": self.generations.map(|(_, last)| last),
                "left_out": {"boot_bytes": left.boot, "code_loading_bytes": left.code_loading, "tracer_bytes": left.tracer, "garbage_bytes": left.garbage},
                "next": next.map(|(advice, command)| json!({"advice": advice, "command": command})),
            }),
            json::omitted(left_out.iter().map(|suspect| suspect.retained)),
        ])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

pub fn headline(leaks: &Leaks) -> String {
    let generations = leaks
        .generations
        .map(|(boot, last)| format!("{} since boot", counted((last - boot).into(), "generation")));
    let dumps = (leaks.dumps.len() > 1).then(|| counted(leaks.dumps.len() as u64, "dump"));
    let period = dumps.into_iter().chain(generations).collect::<Vec<_>>().join(" and ");
    let suspects = leaks.suspects();
    match (leaks.verdict, leaks.doubt) {
        (Verdict::Leak, _) => {
            format!(
                "Likely leak: {}, {}, over {period}",
                counted(suspects.len() as u64, "suspect"),
                units::bytes(leaks.suspect_bytes)
            )
        }
        (Verdict::None, _) => format!("No leak found over {period}"),
        (Verdict::Unknown, None) => {
            format!(
                "Cannot tell yet: {}, {}, over {period}",
                counted(suspects.len() as u64, "candidate"),
                units::bytes(leaks.suspect_bytes)
            )
        }
        (Verdict::Unknown, Some(doubt)) => format!("Cannot tell: {}", doubt.in_words()),
    }
}

/// What to do, and the command for it.
pub fn next_step(leaks: &Leaks) -> Option<(String, String)> {
    let dumps: Vec<String> = leaks.dumps.iter().map(|path| shell::word(path)).collect();
    let newest = dumps.last()?;
    let (advice, command) = match (leaks.verdict, leaks.doubt) {
        (Verdict::None, _) => return None,
        (Verdict::Leak, _) => {
            let example = leaks.leaks.first()?.example.as_ref()?.0.address;
            (
                "To look at one of the leaked objects:",
                format!("heapscope inspect {newest} {example}"),
            )
        }
        (_, Some(Doubt::NoRoots | Doubt::Damaged)) => (
            "Take a whole dump with ObjectSpace.dump_all(output: file), close the file, then run:",
            "heapscope leaks whole.json".to_owned(),
        ),
        (_, Some(Doubt::Shrinking)) => {
            let reversed: Vec<&str> = dumps.iter().rev().map(String::as_str).collect();
            (
                "If they were given newest first, run:",
                format!("heapscope leaks {}", reversed.join(" ")),
            )
        }
        _ if let Some(recording) = &leaks.recording => (
            "Record more of the same work, best with an --every that gives three dumps, then run:",
            format!("heapscope leaks {}", shell::word(recording)),
        ),
        _ if dumps.len() == 1 => (
            "Let the same process work, dump it twice more at even intervals, then run:",
            format!("heapscope leaks {newest} second.json third.json"),
        ),
        _ => (
            "Let the same process work, dump it again after the same interval, then run:",
            format!("heapscope leaks {} next.json", dumps.join(" ")),
        ),
    };
    Some((advice.to_owned(), command))
}

pub fn left_out_in_words(leaks: &Leaks) -> Option<String> {
    let left = &leaks.left_out;
    let parts = [
        ("boot", left.boot),
        ("late code loading", left.code_loading),
        ("allocation tracer", left.tracer),
        ("garbage", left.garbage),
    ];
    let parts = parts.iter().filter(|(_, bytes)| *bytes >= 10_000);
    let parts: Vec<String> =
        parts.map(|(name, bytes)| format!("{name} {}", units::bytes(*bytes))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// `Hash in Phrases: 200 entries, 682 kB, about +15 kB per generation`
pub fn suspect_heading(suspect: &Suspect) -> String {
    let holders = (suspect.holders > 1)
        .then(|| format!(" in {} such holders", units::count(suspect.holders)));
    let entries =
        suspect.entries.map(|entries| counted(entries, "entry") + &holders.unwrap_or_default());
    let size = units::bytes(suspect.retained.bytes);
    let size = match &suspect.survivors {
        Some(survivors) => {
            let rate = units::bytes(suspect.retained.bytes / u64::from(survivors.generations));
            format!("{size}, about +{rate} per generation")
        }
        None if suspect.sizes.is_empty() => size,
        None => format!("+{size} since the first dump"),
    };
    format!(
        "{}: {}",
        suspect.title,
        entries.into_iter().chain([size]).collect::<Vec<_>>().join(", ")
    )
}

/// Labels and their text; an empty label continues the one before.
pub fn suspect_fields(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut fields = vec![("held by", one_line_with_site(&suspect.holder.path))];
    fields.extend(
        suspect
            .also_held_by
            .iter()
            .take(3)
            .map(|holder| ("and by", one_line_with_site(&holder.path))),
    );
    if let Some((first, others)) = suspect.sites.split_first() {
        let source = suspect.source_line.as_ref().map(|line| format!("   {line}"));
        fields.push(("allocated", format!("{}{}", first.site, source.unwrap_or_default())));
        if !others.is_empty() {
            let name = |it: &SiteShare| format!("{} ({})", it.site, units::bytes(it.tally.bytes));
            fields.push(("along with", first_few(others.iter().map(name), 2)));
        }
    }
    if let Some(survivors) = &suspect.survivors {
        let (occupied, all) = (
            units::count(survivors.occupied.into()),
            counted(survivors.generations.into(), "generation"),
        );
        fields
            .push(("survivors", format!("{}  in {occupied} of {all}", sparkline(&survivors.bars))));
    }
    if let Some(bytes) = suspect.entry_bytes {
        let classes = first_few(suspect.classes.iter().map(|(name, _)| name.clone()), 4);
        fields.push(("each entry", format!("{}: {classes}", units::bytes(bytes))));
    }
    let label = |index: usize| if index == 0 { "evidence" } else { "" };
    fields.extend(
        suspect.evidence.iter().enumerate().map(|(index, text)| (label(index), text.clone())),
    );
    fields
}

pub fn write_suspect(page: &mut Page, number: usize, suspect: &Suspect) {
    page.heading(format!("{number}. {}", suspect_heading(suspect)));
    suspect_fields(suspect).into_iter().for_each(|(label, text)| page.field(3, label, text));
    page.line(Tone::Faint, format!("   fingerprint {}", suspect.fingerprint));
}

pub fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar =
        |value: &f64| if *value > 0.0 { BARS[(7.0 * value / most).round() as usize] } else { '·' };
    values.iter().map(bar).collect()
}

pub fn suspect_json(suspect: &Suspect) -> Value {
    let site = |it: &SiteShare| {
        merged([
            json!({"name": it.site.to_string()}),
            json::site(Some(&it.site)),
            json::tally(it.tally),
            json!({"method": it.method}),
        ])
    };
    let survivors = suspect.survivors.as_ref().map(|it| {
        json!({"first_generation": it.first_generation, "generations": it.generations, "occupied": it.occupied})
    });
    merged([
        json!({
            "fingerprint": suspect.fingerprint,
            "title": suspect.title,
            "objects": suspect.retained.objects,
            "retained_bytes": suspect.retained.bytes,
            "entries": suspect.entries,
            "holders": suspect.holders,
            "sites": suspect.sites.iter().take(SITES_IN_JSON).map(site).collect::<Value>(),
            "source_line": suspect.source_line,
        }),
        holder_json(&suspect.holder),
        json!({
            "also_held_by": suspect.also_held_by.iter().map(holder_json).collect::<Value>(),
            "classes": json::named_tallies(&suspect.classes[..suspect.classes.len().min(SITES_IN_JSON)]),
            "example": suspect.example.as_ref().map(|(example, _)| example.address.to_string()),
            "survivors": survivors,
            "sizes": suspect.sizes,
            "evidence": suspect.evidence,
        }),
    ])
}
