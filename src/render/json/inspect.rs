//! The JSON of `inspect` on a heap object.

use serde_json::Value;

use super::parts::{NamedTallyJson, ObjectJson, PathJson};
use crate::analysis::inspect::{Alive, Inspection, Life, Neighbour};
use crate::render::report::View;

objects! {
    pub struct InspectionJson<'a>(it: &'a Inspection, view: &View) {
        #[serde(flatten)] object: ObjectJson<'a> = ObjectJson::of(&it.object),
        r#type: &'a str = &it.type_name,
        bytes: u64 = it.bytes,
        generation: Option<u32> = it.generation,
        method: Option<&'a str> = it.method.as_deref(),
        value: Option<&'a str> = it.value.as_deref(),
        reachable: Option<bool> = match it.life {
            Life::Unknown => None,
            Life::Garbage => Some(false),
            Life::Alive(_) => Some(true),
        },
        retained_bytes: Option<u64> = match &it.life {
            Life::Unknown => None,
            Life::Garbage => Some(0),
            Life::Alive(alive) => Some(alive.retained.bytes),
        },
        #[serde(flatten)] alive: Option<AliveJson<'a>> = match &it.life {
            Life::Alive(alive) => Some(AliveJson::of(alive, view)),
            _ => None,
        },
        record: &'a Value = &it.record,
        reference_count: usize = it.references.count,
        dangling_references: usize = it.dangling,
        references: Vec<NeighbourJson<'a>> =
            it.references.shown.iter().map(NeighbourJson::of).collect(),
        referrer_count: usize = it.referrers.count,
        referrers: Vec<NeighbourJson<'a>> =
            it.referrers.shown.iter().map(NeighbourJson::of).collect(),
        referring_roots: &'a [String] = &it.roots,
    }

    struct AliveJson<'a>(alive: &'a Alive, view: &View) {
        retained_objects: u64 = alive.retained.objects,
        retained_classes: Vec<NamedTallyJson<'a>> =
            view.listed(&alive.retained_by_class).map(NamedTallyJson::of).collect(),
        dominator: Option<ObjectJson<'a>> = alive.dominator.as_ref().map(ObjectJson::of),
        owner: &'a str = &alive.holder.owner,
        #[serde(flatten)] path: PathJson<'a> = PathJson::of(&alive.holder.path),
    }

    struct NeighbourJson<'a>(neighbour: &'a Neighbour) {
        #[serde(flatten)] object: ObjectJson<'a> = ObjectJson::of(&neighbour.object),
        via: Option<&'a str> = neighbour.via.as_deref(),
        bytes: u64 = neighbour.bytes,
        retained_bytes: Option<u64> = neighbour.retained_bytes,
    }
}
