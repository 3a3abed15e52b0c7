//! The verdict, and a section for each suspect.

use super::parts::{Bar, Grid, Links, Part, Section, Span};
use crate::analysis::leaks::{Leaks, Suspect, Verdict};
use crate::render::page::{Cell, Table};
use crate::render::reports::leaks::{
    headline, left_out_in_words, next_step, suspect_fields, suspect_heading,
};
use crate::render::reports::paths::step_label;
use crate::select::naming::root_label;
use crate::select::path_tree::Path;
use crate::util::units::{self, counted};

const MOST_SUSPECTS: usize = 10;
const MOST_SITES: usize = 8;

pub fn sections(leaks: &Leaks, links: Links) -> Vec<Section> {
    let suspects = &leaks.suspects()[..leaks.suspects().len().min(MOST_SUSPECTS)];
    let mut parts = Vec::new();
    for (number, suspect) in (1..).zip(suspects) {
        let place = suspect
            .sites
            .first()
            .map(|first| format!(", allocated at {}", first.site))
            .unwrap_or_default();
        let link = Span::new(&suspect.title, Some(format!("#suspect-{number}")));
        parts.push(Part::Text(
            "",
            vec![
                Span::plain(&format!("{number}. ")),
                link,
                Span::plain(&format!(": {}{place}", units::bytes(suspect.retained.bytes))),
            ],
        ));
    }
    if let more @ 1.. = leaks.suspects().len() - suspects.len() {
        parts.push(Part::remark(&format!(
            "`heapscope leaks --limit 0` lists {}.",
            counted(more as u64, "more suspect")
        )));
    }
    let undecided = leaks
        .undecided
        .iter()
        .filter(|_| leaks.verdict == Verdict::Leak)
        .map(|it| (&it.title, it.retained, "cannot tell", &it.holder));
    let bounded =
        leaks.bounded.iter().map(|it| (&it.title, it.retained, it.bound.name(), &it.holder));
    let mut others = Vec::new();
    for (title, retained, outlook, holder) in undecided.chain(bounded).take(MOST_SUSPECTS) {
        let text = Span::plain(&format!(", {}: {outlook}", units::bytes(retained.bytes)));
        others.push((
            if others.is_empty() { "other holders" } else { "" },
            vec![Span::new(title, links.object(holder.object.address)), text],
        ));
    }
    others.extend(left_out_in_words(leaks).map(|text| ("left out", vec![Span::plain(&text)])));
    parts.push(Part::Fields(others));
    if let Some((advice, command)) = next_step(leaks).filter(|_| leaks.verdict == Verdict::Unknown)
    {
        parts.extend([
            Part::Text("", vec![Span::plain(&advice)]),
            Part::Text("code", vec![Span::plain(&command)]),
        ]);
    }
    parts.extend(leaks.notes.iter().map(|note| Part::remark(note)));
    let verdict =
        Section { class: leaks.verdict.name(), ..Section::new("verdict", &headline(leaks), parts) };
    [verdict]
        .into_iter()
        .chain((1..).zip(suspects).map(|(number, it)| suspect_section(number, it, links)))
        .collect()
}

fn suspect_section(number: usize, suspect: &Suspect, links: Links) -> Section {
    let anchor = |part: &str| format!("suspect-{number}-{part}");
    let holder = links
        .object(suspect.holder.object.address)
        .unwrap_or_else(|| format!("#{}", anchor("holder")));
    let field = |(label, text): (&'static str, String)| {
        (label, vec![Span::new(&text, (label == "held by").then(|| holder.clone()))])
    };
    let fields = suspect_fields(suspect)
        .into_iter()
        .filter(|(label, _)| !matches!(*label, "survivors" | "along with"));
    let mut fields: Vec<_> =
        fields.chain([("fingerprint", suspect.fingerprint.clone())]).map(field).collect();
    if let Some((example, retained)) = &suspect.example {
        let place =
            example.site.as_ref().map(|site| format!(", made at {site}")).unwrap_or_default();
        let about = Span::plain(&format!(
            " at {}{place}, retaining {}",
            example.address,
            units::bytes(retained.bytes)
        ));
        fields.push((
            "one member",
            vec![Span::new(&example.label, links.object(example.address)), about],
        ));
    }
    let mut parts = vec![Part::Fields(fields)];
    if let Some(survivors) = &suspect.survivors {
        let most = survivors.bars.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let bars = survivors.bars.iter().map(|&born| Bar {
            label: Span::plain(&counted(born.round() as u64, "survivor")),
            share: born / most,
        });
        parts.push(Part::Bars(
            bars.collect(),
            ["survivors from boot".to_owned(), "to now".to_owned()],
        ));
    }
    parts.extend([
        Part::Heading(anchor("holder"), "Path to the holder".to_owned()),
        path(&suspect.holder.path, links),
    ]);
    if !suspect.sites.is_empty() {
        let mut table = Table::new(&["bytes", "objects", "site", "method"]);
        for it in suspect.sites.iter().take(MOST_SITES) {
            let method = Cell::Text(it.method.clone().unwrap_or_default());
            table.rows.push(vec![
                Cell::Bytes(it.tally.bytes),
                Cell::Count(it.tally.objects),
                Cell::Path(it.site.to_string()),
                method,
            ]);
        }
        let link = |row: usize, heading: &str| {
            links
                .objects("site", &suspect.sites[row].site.to_string())
                .filter(|_| heading == "site")
        };
        parts.extend([
            Part::Heading(anchor("sites"), "Where it is allocated".to_owned()),
            Grid::of(&table, link).in_order(),
        ]);
    }
    Section::new(
        format!("suspect-{number}"),
        &format!("{number}. {}", suspect_heading(suspect)),
        parts,
    )
}

pub fn path(path: &Path, links: Links) -> Part {
    let mut table = Table::new(&["address", "step", "made at"]);
    table
        .rows
        .push(vec![Cell::Key("root".to_owned()), Cell::Text(root_label(&path.root).to_owned())]);
    for step in &path.steps {
        let site =
            step.object.site.as_ref().map_or(Cell::Empty, |site| Cell::Path(site.to_string()));
        table.rows.push(vec![
            Cell::Key(step.object.address.to_string()),
            Cell::Text(step_label(step)),
            site,
        ]);
    }
    let link = |row: usize, heading: &str| {
        links.object(path.steps[row.checked_sub(1)?].object.address).filter(|_| heading == "step")
    };
    Grid::of(&table, link).in_order()
}
