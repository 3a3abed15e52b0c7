//! Builds the tables `frames` and `stacks` from a profile.

use std::ops::Range;

use super::columns::{Column, Tables, integers, texts};
use super::schema::{self, TableSchema};
use crate::profile::{NodeId, Profile};

pub struct ProfileTables<'a> {
    profile: &'a Profile,
    stacks: Vec<(NodeId, u64)>,
}

impl<'a> ProfileTables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, stacks: profile.stacks.sampled().collect() }
    }

    /// The names of a stack's frames from the outermost, with `;` between.
    fn names(&self, stack: NodeId) -> String {
        let frames = self.profile.stacks.steps(stack).into_iter().map(|id| self.profile.frame(id));
        Vec::from_iter(frames.map(|frame| frame.name.as_str())).join(";")
    }
}

impl Tables for ProfileTables<'_> {
    fn schema(&self) -> &'static [TableSchema] {
        schema::PROFILE
    }

    fn units(&self, table: &str) -> usize {
        if table == "frames" { self.profile.frames.len() } else { self.stacks.len() }
    }

    fn column(&self, _: &str, column: &str, units: Range<usize>) -> Option<Column> {
        let (profile, tree) = (self.profile, &self.profile.stacks);
        let (frames, stacks) =
            (|| profile.frames[units.clone()].iter(), || self.stacks[units.clone()].iter());
        Some(match column {
            "id" => integers(units.clone().map(|id| Some(id as i64))),
            "name" => texts(frames().map(|frame| Some(&frame.name))),
            "file" => {
                texts(frames().map(|frame| Some(&frame.path).filter(|path| !path.is_empty())))
            }
            "line" => integers(frames().map(|frame| frame.line)),
            "gem" => texts(frames().map(|frame| Some(frame.owner_with_version()))),
            "self" => integers(frames().map(|frame| Some(frame.counts.own as i64))),
            "total" => integers(frames().map(|frame| Some(frame.counts.total as i64))),
            "stack" => texts(stacks().map(|&(node, _)| Some(self.names(node)))),
            "leaf" => {
                texts(stacks().map(|&(node, _)| Some(&profile.frame(tree.node(node).step).name)))
            }
            "frame" => integers(stacks().map(|&(node, _)| Some(tree.node(node).step.into()))),
            "depth" => integers(stacks().map(|&(node, _)| Some(tree.upwards(node).count() as i64))),
            "samples" => integers(stacks().map(|&(_, samples)| Some(samples as i64))),
            _ => return None,
        })
    }
}
