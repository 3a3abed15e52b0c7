//! The JSON of `summary` on a heap dump.

use super::parts::{NamedTallyJson, PointJson, TallyJson};
use crate::analysis::summary::fragmentation::{Fragmentation, Pool};
use crate::analysis::summary::{RssComparison, Summary};
use crate::render::report::View;
use crate::util::units::ratio;

objects! {
    pub struct SummaryJson<'a>(summary: &'a Summary, view: &View) {
        ruby: RubyJson<'a> = RubyJson::of(summary, summary.ruby.at_least()),
        #[serde(flatten)] total: TallyJson = TallyJson::of(summary.total),
        traced: TallyJson = TallyJson::of(summary.traced),
        first_generation: Option<u32> = summary.generations.map(|(first, _)| first),
        last_generation: Option<u32> = summary.generations.map(|(_, last)| last),
        profiling_overhead_bytes: u64 = summary.tracer_bytes,
        reachable: Option<TallyJson> = summary.graph.as_ref().map(|it| TallyJson::of(it.reachable)),
        garbage: Option<TallyJson> = summary.graph.as_ref().map(|it| TallyJson::of(it.garbage)),
        classes: Vec<NamedTallyJson<'a>> =
            view.listed(&summary.classes).map(NamedTallyJson::of).collect(),
        holders: Option<Vec<PointJson<'a>>> =
            summary.graph.as_ref().map(|graph| graph.holders.iter().map(PointJson::of).collect()),
        fragmentation: Option<FragmentationJson> =
            summary.graph.as_ref().map(|graph| FragmentationJson::of(&graph.fragmentation)),
        rss: Option<RssJson> = summary.rss_comparison().map(RssJson::of),
    }

    struct RubyJson<'a>(summary: &'a Summary, (major, minor): (u8, u8)) {
        version: Option<&'a str> = summary.ruby.number(),
        at_least: String = format!("{major}.{minor}"),
        description: Option<&'a str> = summary.ruby.description(),
    }

    struct FragmentationJson(fragmentation: &Fragmentation) {
        page_bytes: u64 = fragmentation.page_bytes,
        exact: bool = fragmentation.is_exact,
        pools: Vec<PoolJson> = fragmentation.pools.iter().map(PoolJson::of).collect(),
    }

    struct PoolJson(pool: &Pool) {
        slot_size: u32 = pool.slot_bytes,
        pages: u64 = pool.pages,
        slots: u64 = pool.slots,
        used_slots: u64 = pool.used_slots,
        live_slots: u64 = pool.live_slots,
        occupancy: f64 = ratio(pool.used_slots, pool.slots),
        freeable_bytes: u64 = pool.freeable_bytes,
        pages_by_fullness: [u64; 10] = pool.pages_by_fullness,
    }

    struct RssJson(rss: RssComparison) {
        bytes: u64 = rss.rss_bytes,
        explained_bytes: u64 = rss.explained_bytes,
        unexplained_bytes: u64 = rss.unexplained_bytes().unwrap_or(0),
    }
}
