//! The page about one heap.

use super::parts::{Bar, Document, Grid, Links, Part, Section, Span, url_encoded};
use super::{flame, verdict};
use crate::analysis::overview::{Era, Overview};
use crate::analysis::summary::fragmentation::Fragmentation;
use crate::analysis::top::{Top, TopKey};
use crate::analysis::trend::Trend;
use crate::render::export::trend_svg;
use crate::render::page::{Block, Cell, Table, objects_and_bytes};
use crate::render::report::{Format, Report, View};
use crate::render::reports::generations::full_scale;
use crate::render::reports::summary::{accumulation_table, fragmentation_table};
use crate::render::reports::top::group_cell;
use crate::select::grouping::GroupKey;
use crate::util::units::{self, counted};

pub(super) const ROWS: usize = 200;

pub fn heap_report(overview: &Overview, trend: Option<&Trend>, links: Links) -> String {
    let mut sections = verdict::sections(&overview.leaks, links);
    let mut navigation = vec![Span::new("Verdict", Some("#verdict".to_owned()))];
    let mut add = |label: &str, more: Vec<Section>| {
        navigation
            .extend(more.first().map(|first| Span::new(label, Some(format!("#{}", first.id)))));
        sections.extend(more);
    };
    let graph = overview.summary.graph.as_ref();
    add("Generations", generations(&overview.eras, links));
    add(
        "Holders",
        Vec::from_iter(graph.map(|graph| {
            let link = |row: usize, heading: &str| {
                links
                    .object(graph.holders[row].holder.object.address)
                    .filter(|_| heading == "holder")
            };
            let grid = Grid::of(&accumulation_table(&graph.holders), link);
            Section::new(
                "holders",
                "Biggest holders",
                vec![Part::facts(overview.summary.facts()), Part::Table(grid)],
            )
        })),
    );
    add("Tables", overview.tops.iter().map(|top| top_section(top, links)).collect());
    let by_site = flame::section("flames", &overview.by_site, "gem, file, line, class");
    let by_holder = overview.by_holder.as_ref().and_then(|it| {
        flame::section("retained", it, "each frame alone keeps alive those under it")
    });
    add("Flame graphs", by_site.into_iter().chain(by_holder).collect());
    add("Fragmentation", Vec::from_iter(graph.map(|graph| fragmentation(&graph.fragmentation))));
    add(
        "Trend",
        Vec::from_iter(trend.map(|trend| {
            let evidence = trend.evidence.iter().map(|text| Part::remark(text));
            let parts =
                evidence.chain([Part::Drawing(trend_svg::svg(trend)), Part::facts(trend.facts())]);
            Section::new("trend", "Memory over time", parts.collect())
        })),
    );
    navigation.extend(
        (links == Links::ToServer).then(|| Span::new("Dominator tree", Some("tree".to_owned()))),
    );
    let subject = overview.leaks.dumps.last().map_or("", String::as_str);
    Document::new(subject, navigation, sections).to_string()
}

fn generations(eras: &[Era], links: Links) -> Vec<Section> {
    let [first, last] = match eras.first().zip(eras.last()) {
        Some((first, last)) => [format!("generation {}", first.range), last.range.to_string()],
        None => return Vec::new(),
    };
    let full = full_scale(eras.iter().map(|era| era.tally.objects));
    let id = |index: usize| format!("generation-{}", eras[index].range);
    let title = |era: &Era| format!("Generation {}: {}", era.range, objects_and_bytes(era.tally));
    let bar = |(index, era): (usize, &Era)| Bar {
        label: Span::new(&title(era), Some(format!("#{}", id(index)))),
        share: units::ratio(era.tally.objects, full),
    };
    let help = "Objects by when they were born. Bars that stay tall suggest a leak. One too tall for the chart fades out at the top. Choose a bar for its sites.";
    let chart = vec![
        Part::remark(help),
        Part::Bars(eras.iter().enumerate().map(bar).collect(), [first, last]),
    ];
    let panel = |(index, era): (usize, &Era)| {
        let mut table = Table::new(&["objects", "bytes", "site"]);
        table.rows = era
            .sites
            .iter()
            .map(|(site, it)| {
                vec![Cell::Count(it.objects), Cell::Bytes(it.bytes), group_cell(site)]
            })
            .collect();
        let all = links.objects("gen", &era.range.to_string());
        let link = |row: usize, heading: &str| {
            let site = era.sites[row].0.site.as_ref().filter(|_| heading == "site")?;
            Some(format!("{}&site={}", all.as_ref()?, url_encoded(&site.to_string())))
        };
        let mut parts = vec![Grid::of(&table, link).in_order()];
        parts.extend(
            all.is_some().then(|| Part::Text("", vec![Span::new("All its objects", all.clone())])),
        );
        Section { class: "panel", ..Section::new(id(index), &title(era), parts) }
    };
    [Section::new("generations", "Generations", chart)]
        .into_iter()
        .chain(eras.iter().enumerate().map(panel))
        .collect()
}

fn top_section(top: &Top, links: Links) -> Section {
    let view = View { format: Format::Text, limit: Some(ROWS), width: None, colour: false };
    let link = |row: usize, heading: &str| {
        let group = &top.rows[row].group;
        let is_chosen_by_name = top.key == TopKey::Group(GroupKey::Class)
            || group.site.is_some()
            || (top.key == TopKey::Group(GroupKey::Gem) && !group.name.starts_with('('));
        links
            .objects(top.key.name(), &group.name)
            .filter(|_| heading == top.key.name() && is_chosen_by_name)
    };
    let part = |block: Block| match block {
        Block::Table(table) => Some(Part::Table(Grid::of(&table, link))),
        Block::Line(_, text) => Some(Part::remark(&text)),
        _ => None,
    };
    let title = if top.key == TopKey::String {
        "Duplicate strings".to_owned()
    } else {
        format!("By {}", top.key.name())
    };
    Section::new(
        format!("by-{}", top.key.name()),
        &title,
        top.page(&view).blocks.into_iter().filter_map(part).collect(),
    )
}

fn fragmentation(fragmentation: &Fragmentation) -> Section {
    let help = "Ruby gives a page back only when every slot in it is free, so many pages with few live objects are waste.";
    let mut parts = vec![
        Part::remark(help),
        Grid::of(&fragmentation_table(fragmentation), |_, _| None).in_order(),
    ];
    for pool in fragmentation.pools.iter().take(8) {
        let most = pool.pages_by_fullness.iter().copied().max().unwrap_or(0);
        let bar = |(tenth, &pages): (usize, &u64)| Bar {
            label: Span::plain(&format!(
                "{} up to {}% full",
                counted(pages, "page"),
                10 * (tenth + 1)
            )),
            share: units::ratio(pages, most),
        };
        let ends = [format!("{} B slots: nearly empty pages", pool.slot_bytes), "full".to_owned()];
        parts.push(Part::Bars(pool.pages_by_fullness.iter().enumerate().map(bar).collect(), ends));
    }
    Section::new("fragmentation", "Fragmentation", parts)
}
