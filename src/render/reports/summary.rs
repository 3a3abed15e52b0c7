//! The report of `summary` on a heap dump: its size, biggest classes and holders, and slots.

use super::paths::one_line;
use crate::analysis::summary::accumulation::AccumulationPoint;
use crate::analysis::summary::fragmentation::{Fragmentation, Pool};
use crate::analysis::summary::{RssComparison, Summary};
use crate::heap::Tally;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::units::{bytes, percent};

pub const SUMMARY_ROWS: usize = 8;

impl Summary {
    /// Labels and their text.
    pub(in crate::render) fn facts(&self) -> Vec<(&'static str, String)> {
        let (major, minor) = self.ruby.at_least();
        let guess = || format!("{major}.{minor} or later, by the keys in the dump");
        let traced = match self.generations {
            Some((first, last)) => format!(
                "{} of objects, in generations {first}..{last}",
                percent(self.traced.objects, self.total.objects)
            ),
            None => "nothing; `heapscope generations` says how to turn tracing on".to_owned(),
        };
        let mut facts = vec![
            ("ruby", self.ruby.description().map_or_else(guess, str::to_owned)),
            ("heap", objects_and_bytes(self.total)),
            ("traced", traced),
        ];
        if self.tracer_bytes > 0 {
            let size = bytes(self.tracer_bytes);
            facts.push(("overhead", format!("{size} is the allocation tracer's table")));
        }
        if let Some(graph) = &self.graph {
            let advice = if self.has_much_garbage() {
                "; call GC.start before dumping to leave it out"
            } else {
                ""
            };
            let share = percent(graph.garbage.bytes, self.total.bytes);
            facts.push(("reachable", objects_and_bytes(graph.reachable)));
            let garbage = objects_and_bytes(graph.garbage);
            facts.push(match graph.is_partial {
                true => ("unknown", format!("{garbage} ({share}) may be alive or garbage")),
                false => ("garbage", format!("{garbage} ({share}){advice}")),
            });
        }
        facts
    }
}

pub fn page(summary: &Summary, view: &View) -> Page {
    let mut page = Page::default();
    page.fields(0, summary.facts());
    if let Some(rss) = summary.rss_comparison() {
        write_rss(&mut page, rss);
    }
    page.heading("Biggest classes");
    page.table(class_table(&summary.classes, view.max_rows(SUMMARY_ROWS)));
    if let Some(graph) = &summary.graph {
        page.heading("Biggest holders");
        page.table(accumulation_table(&graph.holders));
        write_fragmentation(&mut page, &graph.fragmentation);
    }
    page
}

/// Sets the RSS against the bytes that the dump explains, and says what the difference means.
fn write_rss(page: &mut Page, rss: RssComparison) {
    let (whole, part) = (bytes(rss.rss_bytes), bytes(rss.explained_bytes));
    let Some(unexplained) = rss.unexplained_bytes() else {
        let doubt = "is it of the same process and moment? Reserved but untouched memory, such as thread stacks, also counts in a dump";
        page.field(0, "rss", format!("{whole} is less than the {part} in the dump; {doubt}"));
        return;
    };
    let rest = format!(
        "{} ({}) is not in the dump",
        bytes(unexplained),
        percent(unexplained, rss.rss_bytes)
    );
    page.field(0, "rss", format!("{whole}: objects and free slots explain {part}; {rest}"));
    let meaning = if !rss.is_mostly_outside_heap() {
        "That much is usual: Ruby's own code, shared libraries, JIT code and malloc's slack."
    } else {
        "Most of the process is outside Ruby's heap. The usual causes are malloc fragmentation (try MALLOC_ARENA_MAX=2 or \
         jemalloc), freed memory kept after a peak, and C extensions that hold or leak memory without reporting its size."
    };
    page.field(0, "", meaning);
}

pub fn class_table(classes: &[(String, Tally)], max_rows: usize) -> Table {
    let sum = |rows: &[(String, Tally)]| rows.iter().map(|&(_, tally)| tally).sum::<Tally>();
    let total = sum(classes);
    let (shown, left_out) = classes.split_at(max_rows.min(classes.len()));
    let rows = shown.iter().map(|(name, it)| class_cells(*it, total, Cell::Text(name.clone())));
    let mut table = Table::of(&["bytes", "share", "objects", "class"], rows);
    if !left_out.is_empty() {
        table.footer.push(class_cells(sum(left_out), total, Cell::more(left_out.len(), "class")));
    }
    table.footer.push(class_cells(total, total, Cell::total()));
    table
}

fn class_cells(tally: Tally, total: Tally, name: Cell) -> Vec<Cell> {
    let share = Cell::Share(tally.bytes, total.bytes);
    vec![Cell::Bytes(tally.bytes), share, Cell::Count(tally.objects), name]
}

pub fn accumulation_table(points: &[AccumulationPoint]) -> Table {
    let mut table = Table::new(&["retained", "objects", "address", "holder"]);
    for AccumulationPoint { holder, retained } in points {
        let address = Cell::Key(holder.object.address.to_string());
        let path = Cell::Trail(one_line(&holder.path));
        table.rows.push(vec![
            Cell::Bytes(retained.bytes),
            Cell::Count(retained.objects),
            address,
            path,
        ]);
    }
    table
}

pub fn fragmentation_table(fragmentation: &Fragmentation) -> Table {
    let mut table =
        Table::new(&["slot", "pages", "slots", "occupied", "live", "compaction could free"]);
    for pool in &fragmentation.pools {
        table.rows.push(pool_cells(bytes(pool.slot_bytes.into()), std::slice::from_ref(pool)));
    }
    table.footer.push(pool_cells("total".to_owned(), &fragmentation.pools));
    table
}

/// The row for `pools` together.
fn pool_cells(label: String, pools: &[Pool]) -> Vec<Cell> {
    let sum = |value: fn(&Pool) -> u64| pools.iter().map(value).sum::<u64>();
    let slots = sum(|pool| pool.slots);
    vec![
        Cell::Key(label),
        Cell::Count(sum(|pool| pool.pages)),
        Cell::Count(slots),
        Cell::Share(sum(|pool| pool.used_slots), slots),
        Cell::Share(sum(|pool| pool.live_slots), slots),
        Cell::Bytes(sum(|pool| pool.freeable_bytes)),
    ]
}

fn write_fragmentation(page: &mut Page, fragmentation: &Fragmentation) {
    page.heading(format!("Slots, in pages of {} KiB", fragmentation.page_bytes / 1024));
    page.table(fragmentation_table(fragmentation));
    if !fragmentation.is_exact {
        page.faint("Wholly empty pages show only in a dump taken with `full: true`.");
    }
}
