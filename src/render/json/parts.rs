//! The objects that several documents share: sizes, places, heap objects, paths and holders.

use crate::analysis::summary::accumulation::AccumulationPoint;
use crate::heap::{Site, Tally};
use crate::select::holder::Holder;
use crate::select::naming::Described;
use crate::select::path_tree::{Path, Step};
use crate::select::place::Place;

objects! {
    pub struct TallyJson(tally: Tally) {
        objects: u64 = tally.objects,
        bytes: u64 = tally.bytes,
    }

    pub struct NamedTallyJson<'a>((name, tally): &'a (String, Tally)) {
        name: &'a str = name,
        #[serde(flatten)] tally: TallyJson = TallyJson::of(*tally),
    }

    pub struct RetainedJson(retained: Tally) {
        objects: u64 = retained.objects,
        retained_bytes: u64 = retained.bytes,
    }

    /// The rows that `--limit` left out, and their sum.
    pub struct OmittedJson((rows, sum): (usize, Tally)) {
        rows: usize = rows,
        #[serde(flatten)] sum: TallyJson = TallyJson::of(sum),
    }

    /// The rows that `--limit` left out, where they have no sum.
    pub struct OmittedRowsJson(rows: usize) {
        rows: usize = rows,
    }

    pub struct SiteJson<'a>(site: Option<&'a Site>) {
        file: Option<&'a str> = site.map(|site| &*site.file.path),
        line: Option<i64> = site.map(|site| site.line),
    }

    pub struct PlaceJson<'a>(place: &'a Place) {
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(Some(&place.site)),
        method: Option<&'a str> = place.method.as_deref(),
    }

    pub struct ObjectJson<'a>(object: &'a Described) {
        address: String = object.address.to_string(),
        label: &'a str = &object.label,
        class: &'a str = &object.class,
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(object.site.as_ref()),
    }

    pub struct PathJson<'a>(path: &'a Path) {
        root: &'a str = &path.root,
        path: Vec<StepJson<'a>> = path.steps.iter().map(StepJson::of).collect(),
    }

    struct StepJson<'a>(step: &'a Step) {
        #[serde(flatten)] object: ObjectJson<'a> = ObjectJson::of(&step.object),
        via: Option<&'a str> = step.via.as_deref(),
        objects: u64 = step.objects,
        chain: bool = step.is_chain,
    }

    /// A holder, and the path from a root to it.
    pub struct HeldByJson<'a>(holder: &'a Holder) {
        holder: HolderJson<'a> = HolderJson::of(holder),
        #[serde(flatten)] path: PathJson<'a> = PathJson::of(&holder.path),
    }

    struct HolderJson<'a>(holder: &'a Holder) {
        #[serde(flatten)] object: ObjectJson<'a> = ObjectJson::of(&holder.object),
        owner: &'a str = &holder.owner,
        title: &'a str = &holder.title,
        variable: Option<&'a str> = holder.variable.as_deref(),
    }

    pub struct PointJson<'a>(point: &'a AccumulationPoint) {
        #[serde(flatten)] retained: RetainedJson = RetainedJson::of(point.retained),
        #[serde(flatten)] held_by: HeldByJson<'a> = HeldByJson::of(&point.holder),
    }
}

impl OmittedJson {
    pub fn summing<T>(rows: &[T], tally: impl Fn(&T) -> Tally) -> Self {
        Self::of((rows.len(), rows.iter().map(tally).sum()))
    }
}
