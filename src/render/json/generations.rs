//! The JSON of `generations`, and of `leaks --gen`, which lists the sites of some generations.

use serde::Serialize;

use super::parts::{HeldByJson, OmittedJson, SiteJson, TallyJson};
use crate::analysis::generations::GenerationCounts;
use crate::analysis::generations::sites::{GenerationSites, SiteRow};
use crate::render::report::Split;
use crate::render::reports::generations::Row;
use crate::select::holder::Holder;

objects! {
    pub struct GenerationsJson(counts: &GenerationCounts, (shown, omitted): (Vec<Row>, Vec<Row>)) {
        #[serde(flatten)] total: TallyJson = TallyJson::of(counts.total()),
        profiling_overhead_bytes: u64 = counts.tracer_bytes,
        generations: Vec<GenerationJson> = shown.into_iter().map(GenerationJson::of).collect(),
        omitted: OmittedJson = OmittedJson::summing(&omitted, |&(_, tally)| tally),
    }

    struct GenerationJson((generation, tally): Row) {
        generation: Option<u32> = generation,
        #[serde(flatten)] tally: TallyJson = TallyJson::of(tally),
    }

    pub struct SitesJson<'a>(all: &'a GenerationSites, (shown, omitted): Split<'a, SiteRow>) {
        #[serde(flatten)] total: TallyJson = TallyJson::of(all.total),
        garbage: Option<TallyJson> = all.garbage.map(TallyJson::of),
        sites: Vec<SiteRowJson<'a>> = shown.iter().map(SiteRowJson::of).collect(),
        holders: Vec<HeldJson<'a>> = all.holders.iter().map(HeldJson::of).collect(),
        omitted: OmittedJson = OmittedJson::summing(omitted, |site| site.tally),
    }

    struct SiteRowJson<'a>(row: &'a SiteRow) {
        name: &'a str = &row.group.name,
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(row.group.site.as_ref()),
        #[serde(flatten)] tally: TallyJson = TallyJson::of(row.tally),
        garbage: Option<TallyJson> = row.garbage.map(TallyJson::of),
        classes: Vec<CountJson<'a>> = row.classes.iter().map(CountJson::of).collect(),
        methods: Vec<CountJson<'a>> = row.methods.iter().map(CountJson::of).collect(),
        #[serde(flatten)] held: Holding<'a> = match &row.holder {
            Some(held) => Holding::Known(HeldJson::of(held)),
            None => Holding::Unknown { holder: () },
        },
    }

    struct HeldJson<'a>((holder, objects): &'a (Holder, u64)) {
        held_objects: u64 = *objects,
        #[serde(flatten)] held_by: HeldByJson<'a> = HeldByJson::of(holder),
    }

    struct CountJson<'a>((name, objects): &'a (String, u64)) {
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
