//! The JSON of `diff --by owner` on two processes. It has every key of `heap_diff.rs`.

use super::heap_diff::{ChangeJson, obstacle_name};
use super::parts::OmittedJson;
use crate::analysis::diff::holdings::OwnerKind;
use crate::analysis::diff::owners::{OwnerChange, OwnerDiff};
use crate::render::report::View;

fn listed<'a>(rows: &[&'a OwnerChange], view: &View) -> Vec<OwnerJson<'a>> {
    view.listed(rows).map(|it| OwnerJson::of(it)).collect()
}

objects! {
    pub struct OwnerDiffJson<'a>(diff: &'a OwnerDiff, view: &View) {
        by: &'static str = "owner",
        compared: &'static str = "counts",
        obstacle: Option<&'static str> = diff.obstacle.map(obstacle_name),
        #[serde(flatten)] total: ChangeJson = ChangeJson::of(&diff.total),
        rows: Vec<OwnerJson<'a>> = listed(&diff.grown(), view),
        other_changes: Vec<OwnerJson<'a>> = listed(&diff.otherwise_changed(), view),
        omitted: OmittedJson = OmittedJson::summing(view.omitted(&diff.grown()), |it| it.change.new),
        library_constants: Vec<OwnerJson<'a>> =
            view.listed(&diff.library_constants).map(OwnerJson::of).collect(),
    }

    struct OwnerJson<'a>(row: &'a OwnerChange) {
        name: &'a str = &row.change.group.name,
        kind: &'static str = match row.kind {
            OwnerKind::Gem => "gem",
            OwnerKind::Constant => "constant",
            OwnerKind::App => "app",
            OwnerKind::Ruby => "ruby",
            OwnerKind::Shared => "shared",
            OwnerKind::Overhead => "overhead",
        },
        belongs_to: Option<&'a str> = row.belongs_to.as_deref(),
        version_before: Option<&'a str> = row.versions[0].as_deref(),
        version_after: Option<&'a str> = row.versions[1].as_deref(),
        is_notable: bool = row.is_notable,
        #[serde(flatten)] change: ChangeJson = ChangeJson::of(&row.change),
    }
}
