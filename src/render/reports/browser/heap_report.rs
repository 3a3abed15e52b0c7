//! The sections of a report that come from a heap dump: the verdict, generations, holders and tables.

use super::ROWS;
use super::flame::write_flame;
use super::links::{Links, url_encoded};
use super::verdict::write_verdict;
use crate::analysis::overview::{Era, Overview};
use crate::analysis::summary::Summary;
use crate::analysis::summary::fragmentation::Fragmentation;
use crate::analysis::top::{Top, TopKey};
use crate::render::page::{
    Bar, Block, Chart, Page, Scale, Span, Text, objects_and_bytes, prefixed,
};
use crate::render::report::{Format, Report, View};
use crate::render::reports::summary::{accumulation_table, fragmentation_table};
use crate::render::table::{Cell, Table};
use crate::select::filter::Generations;
use crate::select::grouping::{Group, GroupKey};
use crate::util::units::{bytes, counted, ratio};

/// Slot sizes that get a chart of their pages.
const MOST_POOLS: usize = 8;
/// As many labels as fit under the chart of generations in a narrow window.
const MOST_TICKS: usize = 8;

/// Goes with every figure that depends on what is reachable, if part of the dump is missing.
pub(super) const PARTIAL_DUMP: &str = "Part of this dump is missing or unreadable, so an object that no root reaches may still be alive, and retained sizes may be wrong.";

pub fn write_heap(page: &mut Page, overview: &Overview, links: Links) {
    page.chapter("Verdict", |page| {
        write_verdict(page, &overview.leaks, overview.is_partial, links)
    });
    page.chapter("Generations", |page| write_generations(page, overview, links));
    page.chapter("Holders", |page| write_holders(page, &overview.summary, links));
    page.chapter("Tables", |page| {
        for top in &overview.tops {
            write_top(page, top, links, &coverage(&overview.summary, top.retention.is_some()));
        }
    });
    page.chapter("Flame graphs", |page| write_flames(page, overview));
    if let Some(graph) = &overview.summary.graph {
        page.chapter("Fragmentation", |page| write_fragmentation(page, &graph.fragmentation));
        if graph.is_partial {
            page.plain("Part of this dump is missing or unreadable, so more slots may be occupied and live than these figures say.");
        }
    }
}

/// A bar for each range of generations, which opens a panel with that range's sites.
fn write_generations(page: &mut Page, overview: &Overview, links: Links) {
    let Overview { eras, boot_end, full_bar_objects, .. } = overview;
    let Some(first) = eras.first() else { return };
    let is_boot = |era: &Era| boot_end.is_some_and(|end| era.starts_by(end));
    let bars = eras.iter().map(|era| Bar {
        label: Span::new(
            era_title(era) + if is_boot(era) { ", in boot" } else { "" },
            (!era.tally.is_empty()).then(|| format!("#generation-{}", era.range)),
        ),
        share: ratio(era.tally.objects, *full_bar_objects),
        is_boot: is_boot(era),
    });
    let boot = prefixed("; grey is boot, up to ", boot_end.filter(|_| is_boot(first)));
    let ends = [format!("generation{boot}"), "newest".to_owned()];
    let scale = Scale { full: counted(*full_bar_objects, "object"), ticks: ticks(eras) };
    page.section("generations", "Generations");
    page.faint("Objects by the GC run in which they were born. Every process keeps much from boot, and the newest bars still have garbage. Bars that stay tall in between suggest a leak. One too tall for the chart fades out at the top. Choose a bar for its sites.");
    page.chart(Chart::Bars(bars.collect(), ends, scale));
    eras.iter().filter(|era| !era.tally.is_empty()).for_each(|era| write_era(page, era, links));
}

/// Labels evenly spaced bars with their first generation.
fn ticks(eras: &[Era]) -> Vec<(usize, String)> {
    let labelled = eras.iter().enumerate().step_by(eras.len().div_ceil(MOST_TICKS));
    let ticks = labelled.filter_map(|(bar, era)| match era.range {
        Generations::Range(first, _) => Some((bar, first.to_string())),
        Generations::Untraced => None,
    });
    ticks.collect()
}

/// Says why a section's total is not that of the live heap in the verdict.
fn coverage(summary: &Summary, has_retained: bool) -> String {
    let garbage = summary.graph.as_ref().map_or(0, |graph| graph.garbage.bytes);
    let is_partial = summary.graph.as_ref().is_some_and(|graph| graph.is_partial);
    let unreached = if is_partial { "objects whose holders may be missing" } else { "garbage" };
    let extras = [(garbage, unreached), (summary.tracer_bytes, "the allocation tracer")];
    let extras = extras.into_iter().filter(|&(size, _)| size > 0);
    let extras = Vec::from_iter(extras.map(|(size, name)| format!("{name} ({})", bytes(size))));
    let retained = if has_retained { " Retained counts only what is reachable." } else { "" };
    match &extras[..] {
        [] => format!("Of the whole dump.{retained}"),
        _ => format!(
            "Of the whole dump, with {}, which the verdict leaves out.{retained}",
            extras.join(" and ")
        ),
    }
}

fn era_title(era: &Era) -> String {
    format!("Generation {}: {}", era.range, objects_and_bytes(era.tally))
}

fn write_era(page: &mut Page, era: &Era, links: Links) {
    let id = format!("generation-{}", era.range);
    page.blocks.push(Block::Section { id, class: "panel", title: era_title(era).into() });
    let mut table = Table::new(&["objects", "bytes", "site"]);
    for (site, it) in &era.sites {
        table.rows.push(vec![Cell::Count(it.objects), Cell::Bytes(it.bytes), Cell::group(site)]);
    }
    let all = links.objects("gen", &era.range.to_string());
    let hrefs = era.sites.iter().map(|(group, _)| {
        Some(format!("{}&site={}", all.as_ref()?, url_encoded(&group.site.as_ref()?.to_string())))
    });
    table.link("site", hrefs);
    page.table(table.in_order().of_names());
    if all.is_some() {
        page.plain(Text::link("All its objects", all));
    }
}

fn write_holders(page: &mut Page, summary: &Summary, links: Links) {
    let Some(graph) = &summary.graph else { return };
    let mut table = accumulation_table(&graph.holders);
    table.link("holder", graph.holders.iter().map(|it| links.object(it.holder.object.address)));
    page.section("holders", "Biggest holders");
    if graph.is_partial {
        page.plain(PARTIAL_DUMP);
    }
    page.fields(0, summary.facts());
    if !table.rows.is_empty() {
        page.table(table);
    }
}

/// The page of the `top` command as a section, with links to the objects of each row.
fn write_top(page: &mut Page, top: &Top, links: Links, remark: &str) {
    let key = top.key.name();
    let title = match top.key {
        TopKey::String => "Duplicate strings".to_owned(),
        _ => format!("By {key}"),
    };
    page.section(format!("by-{key}"), title);
    page.faint(remark);
    let view = View { format: Format::Text, limit: Some(ROWS), width: None, colour: false };
    for mut block in top.page(&view).blocks {
        if let Block::Table(table) = &mut block {
            table.has_names = true;
            let shown = top.rows.iter().take(ROWS);
            table.link(key, shown.map(|row| group_link(&row.group, top.key, links)));
        }
        page.blocks.push(block);
    }
}

/// The link to a group's objects, if a filter can choose them by the group's name.
pub(super) fn group_link(group: &Group, key: TopKey, links: Links) -> Option<String> {
    let is_chosen_by_name = key == TopKey::Group(GroupKey::Class)
        || group.site.is_some()
        || (key == TopKey::Group(GroupKey::Gem) && !group.name.starts_with('('));
    links.objects(key.name(), &group.name).filter(|_| is_chosen_by_name)
}

fn write_flames(page: &mut Page, Overview { by_site, by_holder, summary, .. }: &Overview) {
    let whole = coverage(summary, false);
    let order = format!("gem, file, line, class. {}", whole.trim_end_matches('.'));
    write_flame(page, "flames", &by_site.title, by_site, &order);
    if let Some(flame) = by_holder {
        let order =
            "each frame alone keeps alive those under it. Only what a root reaches is drawn";
        write_flame(page, "retained", &flame.title, flame, order);
    }
}

fn write_fragmentation(page: &mut Page, fragmentation: &Fragmentation) {
    page.section("fragmentation", "Fragmentation");
    page.faint("Ruby gives a page back only when every slot in it is free, so many pages with few live objects are waste.");
    page.table(fragmentation_table(fragmentation).in_order());
    for pool in fragmentation.pools.iter().take(MOST_POOLS) {
        let most = pool.pages_by_fullness.iter().copied().max().unwrap_or(0);
        let bars = (1..).zip(pool.pages_by_fullness).map(|(tenths, pages)| {
            let label = format!("{} up to {}% full", counted(pages, "page"), 10 * tenths);
            Bar { label: Span::new(label, None), share: ratio(pages, most), is_boot: false }
        });
        let ends = [format!("{} B slots: nearly empty pages", pool.slot_bytes), "full".to_owned()];
        page.chart(Chart::Bars(bars.collect(), ends, Scale::up_to(counted(most, "page"))));
    }
}
