//! A heap at a glance.

use serde::Serialize;

use super::paths::one_line;
use crate::analysis::summary::Summary;
use crate::analysis::summary::accumulation::AccumulationPoint;
use crate::analysis::summary::fragmentation::{Fragmentation, Pool};
use crate::heap::Tally;
use crate::render::json::summary::SummaryJson;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::util::units::{bytes, percent};

pub const SUMMARY_ROWS: usize = 8;

/// Roughly what the interpreter's code, its libraries and stacks take in a Rails process.
const USUAL_OVERHEAD_BYTES: u64 = 100_000_000;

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
            facts.push((
                "overhead",
                format!("{} is the allocation tracer's table", bytes(self.tracer_bytes)),
            ));
        }
        if let Some(graph) = &self.graph {
            let is_much = graph.garbage.objects * 10 > self.total.objects;
            let advice =
                if is_much { "; call GC.start before dumping to leave it out" } else { "" };
            let share = percent(graph.garbage.bytes, self.total.bytes);
            facts.push(("reachable", objects_and_bytes(graph.reachable)));
            facts.push((
                "garbage",
                format!("{} ({share}){advice}", objects_and_bytes(graph.garbage)),
            ));
        }
        facts
    }
}

impl Report for Summary {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        page.fields(0, self.facts());
        if let Some(rss) = self.rss_bytes {
            write_rss(&mut page, rss, self.explained_bytes());
        }
        page.heading("Biggest classes");
        page.table(class_table(&self.classes, view.max_rows(SUMMARY_ROWS)));
        if let Some(graph) = &self.graph {
            page.heading("Biggest holders");
            page.table(accumulation_table(&graph.holders));
            write_fragmentation(&mut page, &graph.fragmentation);
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        SummaryJson::of(self, view.max_rows(SUMMARY_ROWS))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn write_rss(page: &mut Page, rss: u64, explained: u64) {
    let Some(unexplained) = rss.checked_sub(explained) else {
        let doubt = "is it of the same process and moment? Reserved but untouched memory, such as thread stacks, also counts in a dump";
        return page.field(
            0,
            "rss",
            format!("{} is less than the {} in the dump; {doubt}", bytes(rss), bytes(explained)),
        );
    };
    page.field(
        0,
        "rss",
        format!(
            "{}: objects and free slots explain {}; {} ({}) is not in the dump",
            bytes(rss),
            bytes(explained),
            bytes(unexplained),
            percent(unexplained, rss)
        ),
    );
    let meaning = if unexplained < explained.max(USUAL_OVERHEAD_BYTES) {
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
    let cells = |tally: Tally, name: Cell| {
        vec![
            Cell::Bytes(tally.bytes),
            Cell::Share(tally.bytes, total.bytes),
            Cell::Count(tally.objects),
            name,
        ]
    };
    let (shown, left_out) = classes.split_at(max_rows.min(classes.len()));
    let mut table = Table::new(&["bytes", "share", "objects", "class"]);
    table.rows =
        shown.iter().map(|(name, tally)| cells(*tally, Cell::Text(name.clone()))).collect();
    table.footer.extend(
        (!left_out.is_empty()).then(|| cells(sum(left_out), Cell::more(left_out.len(), "class"))),
    );
    table.footer.push(cells(total, Cell::total()));
    table
}

pub fn accumulation_table(points: &[AccumulationPoint]) -> Table {
    let mut table = Table::new(&["retained", "objects", "address", "holder"]);
    for AccumulationPoint { holder, retained } in points {
        let address = Cell::Key(holder.object.address.to_string());
        table.rows.push(vec![
            Cell::Bytes(retained.bytes),
            Cell::Count(retained.objects),
            address,
            Cell::Trail(one_line(&holder.path)),
        ]);
    }
    table
}

pub fn fragmentation_table(fragmentation: &Fragmentation) -> Table {
    let cells = |label: String, pools: &[Pool]| {
        let sum = |value: fn(&Pool) -> u64| pools.iter().map(value).sum::<u64>();
        let slots = sum(|pool| pool.slots);
        let shares = [sum(|pool| pool.used_slots), sum(|pool| pool.live_slots)]
            .map(|part| Cell::Share(part, slots));
        [
            [Cell::Key(label), Cell::Count(sum(|pool| pool.pages)), Cell::Count(slots)].as_slice(),
            &shares,
            &[Cell::Bytes(sum(|pool| pool.freeable_bytes))],
        ]
        .concat()
    };
    let mut table =
        Table::new(&["slot", "pages", "slots", "occupied", "live", "compaction could free"]);
    table.rows = fragmentation
        .pools
        .iter()
        .map(|pool| cells(bytes(pool.slot_bytes.into()), std::slice::from_ref(pool)))
        .collect();
    table.footer.push(cells("total".to_owned(), &fragmentation.pools));
    table
}

fn write_fragmentation(page: &mut Page, fragmentation: &Fragmentation) {
    page.heading(format!("Slots, in pages of {} KiB", fragmentation.page_bytes / 1024));
    page.table(fragmentation_table(fragmentation));
    if !fragmentation.is_exact {
        page.faint("Wholly empty pages show only in a dump taken with `full: true`.");
    }
}
