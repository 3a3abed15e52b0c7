//! The JSON of `generations`, and of `leaks --gen`, which lists the sites of some generations.

use serde::Serialize;

use super::parts::{HeldByJson, OmittedJson, SiteJson, TallyJson};
use crate::analysis::generations::GenerationCounts;
use crate::analysis::generations::sites::{GenerationSites, SiteRow};
use crate::render::report::View;
use crate::render::reports::generations::{Row, biggest};
use crate::select::holder::Holder;

objects! {
    pub struct CountsJson(counts: &GenerationCounts, view: &View) {
        #[serde(flatten)] total: TallyJson = TallyJson::of(counts.total()),
        profiling_overhead_bytes: u64 = counts.tracer_bytes,
        generations: Vec<GenerationJson> =
            biggest(counts, view).0.into_iter().map(GenerationJson::of).collect(),
        omitted: OmittedJson = OmittedJson::summing(&biggest(counts, view).1, |&(_, tally)| tally),
    }

    struct GenerationJson((generation, tally): Row) {
        generation: Option<u32> = generation,
        #[serde(flatten)] tally: TallyJson = TallyJson::of(tally),
    }

    pub struct SitesJson<'a>(all: &'a GenerationSites, view: &View) {
        #[serde(flatten)] total: TallyJson = TallyJson::of(all.total),
        garbage: Option<TallyJson> = all.garbage.map(TallyJson::of),
        sites: Vec<SiteRowJson<'a>> = view.listed(&all.sites).map(SiteRowJson::of).collect(),
        holders: Vec<HeldJson<'a>> = all.holders.iter().map(HeldJson::of).collect(),
        omitted: OmittedJson = OmittedJson::summing(view.omitted(&all.sites), |site| site.tally),
    }

    struct SiteRowJson<'a>(row: &'a SiteRow) {
        name: &'a str = &row.group.name,
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(row.group.site.as_ref()),
        #[serde(flatten)] tally: TallyJson = TallyJson::of(row.tally),
        garbage: Option<TallyJson> = row.garbage.map(TallyJson::of),
        classes: Vec<NameJson<'a>> = row.classes.iter().map(NameJson::of).collect(),
        methods: Vec<NameJson<'a>> = row.methods.iter().map(NameJson::of).collect(),
        #[serde(flatten)] held: Holding<'a> = match &row.holder {
            Some(held) => Holding::Known(HeldJson::of(held)),
            None => Holding::Unknown { holder: () },
        },
    }

    struct HeldJson<'a>((holder, objects): &'a (Holder, u64)) {
        held_objects: u64 = *objects,
        #[serde(flatten)] held_by: HeldByJson<'a> = HeldByJson::of(holder),
    }

    struct NameJson<'a>((name, objects): &'a (String, u64)) {
        name: &'a str = name,
        objects: u64 = *objects,
    }
}

/// What holds a site's objects, or only `"holder": null`.
#[derive(Serialize)]
#[serde(untagged)]
enum Holding<'a> {
    Known(HeldJson<'a>),
    Unknown { holder: () },
}
