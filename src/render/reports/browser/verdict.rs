//! The first sections of a heap's overview: the leak verdict, and then one for each suspect.

use super::claim::Claim;
use super::heap_report::PARTIAL_DUMP;
use super::links::Links;
use crate::analysis::leaks::follow_up::{next_step, undecided_besides};
use crate::analysis::leaks::{Leaks, SiteShare, Suspect, Verdict};
use crate::render::page::{Bar, Block, Chart, Page, Scale, Span, Text, Tone, prefixed};
use crate::render::reports::leaks::{capitalized, headline, left_out_in_words};
use crate::render::reports::paths::step_label;
use crate::render::reports::suspect::{suspect_fields, suspect_heading};
use crate::render::table::{Cell, Table};
use crate::select::naming::root_label;
use crate::select::path_tree::Path;
use crate::select::place::Place;
use crate::util::units::{bytes, counted};

const MOST_SUSPECTS: usize = 10;
const MOST_SITES: usize = 8;

pub fn write_verdict(page: &mut Page, leaks: &Leaks, is_partial: bool, links: Links) {
    let (class, title) = (leaks.verdict.name(), headline(leaks).into());
    page.blocks.push(Block::Section { id: "verdict".to_owned(), class, title });
    if is_partial {
        page.plain(PARTIAL_DUMP);
    }
    if leaks.verdict == Verdict::None {
        page.faint(capitalized(&leaks.reasons[0].text));
    }
    let suspects = (1..=MOST_SUSPECTS).zip(leaks.suspects());
    for (number, suspect) in suspects.clone() {
        let link = Text::link(suspect.plain_title(), format!("#suspect-{number}"));
        let place =
            prefixed(", ", suspect.line_to_edit().map(|(site, how)| format!("{how} {site}")));
        let about = format!(": {}{place}", bytes(suspect.retained.bytes));
        page.plain(Text::from(format!("{number}. ")).then(link).then(about).verbatim());
    }
    if let more @ 1.. = leaks.suspects().len().saturating_sub(MOST_SUSPECTS) {
        let more = counted(more as u64, "more suspect");
        page.faint(format!("`heapscope leaks --limit 0` lists {more}."));
    }
    let mut fields = other_holders(leaks, links);
    fields.extend(left_out_in_words(leaks).map(|text| ("left out", text.into())));
    page.fields(0, fields);
    if let Some((advice, command)) = next_step(leaks).filter(|_| leaks.verdict != Verdict::Leak) {
        page.plain(advice);
        page.line(Tone::Code, command);
    }
    leaks.notes.iter().for_each(|note| page.faint(note));
    suspects.for_each(|(number, suspect)| write_suspect(page, number, suspect, links));
}

/// Fields for the holders that are not suspects: first the undecided, then the bounded.
fn other_holders(leaks: &Leaks, links: Links) -> Vec<(&'static str, Text)> {
    let undecided = undecided_besides(leaks).iter();
    let undecided =
        undecided.map(|it| (&it.title, it.retained, "cannot tell".to_owned(), &it.holder));
    let bounded =
        leaks.bounded.iter().map(|it| (&it.title, it.retained, it.bound.in_words(), &it.holder));
    let mut fields = Vec::new();
    for (title, retained, outlook, holder) in undecided.chain(bounded).take(MOST_SUSPECTS) {
        let label = if fields.is_empty() { "other holders" } else { "" };
        let link = Text::link(title, links.object(holder.object.address));
        fields
            .push((label, link.verbatim().then(format!(", {}: {outlook}", bytes(retained.bytes)))));
    }
    fields
}

fn write_suspect(page: &mut Page, number: usize, suspect: &Suspect, links: Links) {
    let id = format!("suspect-{number}");
    page.section(&id, Text::from(format!("{number}. {}", suspect_heading(suspect))).verbatim());
    page.fields(0, linked_fields(suspect, &id, links));
    if let Some(survivors) = &suspect.survivors {
        let most = survivors.bars.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let bars = survivors.bars.iter().map(|&born| Bar {
            label: Span::new(counted(born.round() as u64, "member"), None),
            share: born / most,
            is_boot: false,
        });
        let ends = ["born just after boot", "born last"].map(str::to_owned);
        let scale = Scale::up_to(counted(most.round() as u64, "member"));
        page.chart(Chart::Bars(bars.collect(), ends, scale));
    }
    if let Some(store) = suspect.stores.first().filter(|it| !it.backtrace.is_empty()) {
        page.blocks.push(Block::Subheading { id: format!("{id}-stores"), title: "Who stores it" });
        page.table(backtrace_table(&store.backtrace));
    }
    page.blocks.push(Block::Subheading { id: format!("{id}-holder"), title: "Path to the holder" });
    page.table(path_table(&suspect.holder.path, links));
    if !suspect.sites.is_empty() {
        let title = "Where it is allocated";
        page.blocks.push(Block::Subheading { id: format!("{id}-sites"), title });
        if links == Links::ToServer {
            page.faint("These sizes are for this suspect alone. A site’s link lists all the objects that were allocated there.");
        }
        page.table(sites_table(&suspect.sites[..suspect.sites.len().min(MOST_SITES)], links));
    }
}

/// The fields of the text report, with links, and without those that get a chart or a table here.
fn linked_fields(suspect: &Suspect, id: &str, links: Links) -> Vec<(&'static str, Text)> {
    let holder = links.object(suspect.holder.object.address).unwrap_or(format!("#{id}-holder"));
    let mut fields = Vec::new();
    for (label, text) in suspect_fields(suspect) {
        match label {
            "survivors" | "along with" => {}
            "held by" => {
                fields.push((label, Text::link(text, holder.clone()).verbatim()));
                let difference = Claim::of_suspect(suspect).difference();
                fields.extend(difference.map(|text| ("size", text.into())));
            }
            "and by" | "during" | "each entry" => fields.push((label, Text::from(text).verbatim())),
            _ => fields.push((label, text.into())),
        }
    }
    fields.push(("fingerprint", Text::from(&suspect.fingerprint)));
    if let Some((example, retained)) = &suspect.example {
        let place = prefixed(", made at ", example.site.as_ref());
        let about = format!(" at {}{place}, retaining {}", example.address, bytes(retained.bytes));
        let link = Text::link(&example.label, links.object(example.address));
        fields.push(("one member", link.then(about).verbatim()));
    }
    fields
}

/// The innermost frames, and beyond those only the application's.
fn backtrace_table(backtrace: &[Place]) -> Table {
    let shown =
        backtrace.iter().enumerate().filter(|(at, it)| *at < MOST_SITES || it.is_applications());
    let row = |(_, place): (usize, &Place)| {
        vec![Cell::site(Some(&place.site)), place.method.clone().map_or(Cell::Empty, Cell::Text)]
    };
    Table::of(&["line", "method"], shown.take(3 * MOST_SITES).map(row)).in_order().of_names()
}

fn sites_table(sites: &[SiteShare], links: Links) -> Table {
    let mut table = Table::new(&["bytes", "objects", "site", "method"]);
    for SiteShare { site, tally, method, .. } in sites {
        let (site, method) =
            (Cell::site(Some(site)), method.clone().map_or(Cell::Empty, Cell::Text));
        table.rows.push(vec![Cell::Bytes(tally.bytes), Cell::Count(tally.objects), site, method]);
    }
    table.link("site", sites.iter().map(|it| links.objects("site", &it.site.to_string())));
    table.in_order().of_names()
}

/// A row for the root, and one for each step from there.
pub fn path_table(path: &Path, links: Links) -> Table {
    let root = vec![Cell::Key("root".to_owned()), Cell::Text(root_label(&path.root).to_owned())];
    let mut table = Table::of(&["address", "step", "made at"], [root]);
    for step in &path.steps {
        let address = Cell::Key(step.object.address.to_string());
        let site = Cell::site(step.object.site.as_ref());
        table.rows.push(vec![address, Cell::Text(step_label(step)), site]);
    }
    let hrefs = path.steps.iter().map(|step| links.object(step.object.address));
    table.link("step", [None].into_iter().chain(hrefs));
    table.in_order().of_names()
}
