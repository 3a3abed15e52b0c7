//! The JSON of `flame`: the frames in drawing order, each with its depth.

use crate::render::reports::flame::OutlineRow;

objects! {
    /// The first of `rows` is the root.
    pub struct FlameJson(unit: &'static str, rows: Vec<OutlineRow>) {
        unit: &'static str = unit,
        total: u64 = rows[0].total,
        frames: Vec<FrameJson> = rows.into_iter().map(FrameJson::of).collect(),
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
