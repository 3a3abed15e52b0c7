//! The JSON of `flame`: the frames in drawing order, each with its depth.

use crate::analysis::flame::{Flame, FlameTree, OutlineRow};
use crate::render::report::View;
use crate::render::reports::flame::outline;

objects! {
    pub struct FlameJson(flame: &Flame, view: &View) {
        unit: &'static str = flame.unit,
        total: u64 = flame.tree.totals()[FlameTree::ROOT],
        frames: Vec<FrameJson> = outline(flame, view).into_iter().map(FrameJson::of).collect(),
    }

    struct FrameJson(row: OutlineRow) {
        name: String = row.name,
        depth: usize = row.depth,
        #[serde(rename = "self")] own: u64 = row.own,
        total: u64 = row.total,
        #[serde(flatten)] base: Option<BaseJson> = row.base.map(BaseJson::of),
    }

    struct BaseJson((own, total): (u64, u64)) {
        base_self: u64 = own,
        base_total: u64 = total,
    }
}
