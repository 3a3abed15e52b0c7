//! The JSON of `why`.

use super::parts::{OmittedJson, PathJson, TallyJson};
use crate::analysis::why::{Route, Why};
use crate::render::report::View;

objects! {
    pub struct WhyJson<'a>(why: &'a Why, _view: &View) {
        #[serde(flatten)] total: TallyJson = TallyJson::of(why.total),
        retained_bytes: u64 = why.retained_bytes,
        garbage: TallyJson = TallyJson::of(why.garbage),
        unknown: TallyJson = TallyJson::of(why.unknown),
        paths: Vec<RouteJson<'a>> = why.routes.iter().map(RouteJson::of).collect(),
        other_paths: Vec<PathJson<'a>> = why.other_paths.iter().map(PathJson::of).collect(),
        omitted_other_paths: usize = why.more_other_paths,
        omitted: OmittedJson = OmittedJson::summing(&why.more_routes, |&tally| tally),
    }

    struct RouteJson<'a>(route: &'a Route) {
        #[serde(flatten)] tally: TallyJson = TallyJson::of(route.tally),
        retained_bytes: u64 = route.retained_bytes,
        #[serde(flatten)] path: PathJson<'a> = PathJson::of(&route.path),
    }
}
