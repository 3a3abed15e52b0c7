//! The JSON of `top` on a heap dump.

use serde::Serialize;

use super::parts::{OmittedJson, SiteJson, TallyJson};
use crate::analysis::top::{Extra, Row, Top, TopKey, TopRetention};
use crate::heap::Tally;
use crate::render::report::View;
use crate::select::grouping::{Group, GroupKey};

objects! {
    pub struct TopJson<'a>(top: &'a Top, view: &View) {
        by: &'static str = top.key.name(),
        #[serde(flatten)] total: TallyJson = TallyJson::of(top.total),
        #[serde(flatten)]
        retention: Option<RetentionJson> = top.retention.as_ref().map(RetentionJson::of),
        rows: Vec<RowJson<'a>> = view.listed(&top.rows).map(|it| RowJson::of(it, top.key)).collect(),
        omitted: OmittedJson = OmittedJson::of(top.left_out(view.omitted(&top.rows))),
    }

    struct RetentionJson(retention: &TopRetention) {
        retained_bytes: u64 = retention.retained.bytes,
        reachable: TallyJson = TallyJson::of(retention.reachable),
        garbage: TallyJson = TallyJson::of(retention.garbage),
    }

    struct RowJson<'a>(row: &'a Row, key: TopKey) {
        name: &'a str = &row.group.name,
        #[serde(flatten)] place: Option<Place<'a>> = match key {
            TopKey::Group(key) => Place::of(&row.group, key),
            TopKey::Object => Place::of(&row.group, GroupKey::Site),
            TopKey::Owner | TopKey::String | TopKey::Shape => None,
        },
        #[serde(flatten)] tally: TallyJson = TallyJson::of(row.tally),
        #[serde(flatten)] retained: Option<RetainsJson> = row.retained.map(RetainsJson::of),
        #[serde(flatten)] extra: Option<ExtraJson<'a>> = ExtraJson::of(&row.extra),
    }

    struct RetainsJson(retained: Tally) {
        retained_bytes: u64 = retained.bytes,
        retained_objects: u64 = retained.objects,
    }

    struct CopiesJson<'a>((group, objects): &'a (Group, u64)) {
        name: &'a str = &group.name,
        #[serde(flatten)] site: SiteJson<'a> = SiteJson::of(group.site.as_ref()),
        objects: u64 = *objects,
    }
}

/// Where a group's objects were allocated, if they are grouped by site or by file.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Place<'a> {
    Site(SiteJson<'a>),
    File { file: Option<&'a str> },
}

impl<'a> Place<'a> {
    pub fn of(group: &'a Group, key: GroupKey) -> Option<Self> {
        let site = group.site.as_ref();
        match key {
            GroupKey::Site => Some(Self::Site(SiteJson::of(site))),
            GroupKey::File => Some(Self::File { file: site.map(|site| &*site.file.path) }),
            _ => None,
        }
    }
}

/// The keys that a row has only with `--by object`, `--by shape` or `--by string`.
#[derive(Serialize)]
#[serde(untagged)]
enum ExtraJson<'a> {
    Object { address: String, class: &'a str },
    Shapes { shapes: u64, shape_bytes: u64 },
    Duplicates { wasted_bytes: u64, sites: Vec<CopiesJson<'a>> },
}

impl<'a> ExtraJson<'a> {
    fn of(extra: &'a Extra) -> Option<Self> {
        Some(match extra {
            Extra::None => return None,
            Extra::Object { address, class } => {
                Self::Object { address: address.to_string(), class }
            }
            Extra::Shapes(it) => Self::Shapes { shapes: it.objects, shape_bytes: it.bytes },
            Extra::Duplicates { wasted_bytes, sites } => Self::Duplicates {
                wasted_bytes: *wasted_bytes,
                sites: sites.iter().map(CopiesJson::of).collect(),
            },
        })
    }
}
