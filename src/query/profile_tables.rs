//! `frames` and `stacks`.

use std::ops::Range;

use polars::prelude::*;

use super::columns::{Tables, integers, no_such_column, texts};
use super::schema::{self, TableSchema};
use crate::profile::{Frame, NodeId, Profile};

pub struct ProfileTables<'a> {
    profile: &'a Profile,
    stacks: Vec<(NodeId, u64)>,
}

impl<'a> ProfileTables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, stacks: profile.stacks.sampled().collect() }
    }
}

impl Tables for ProfileTables<'_> {
    fn schema(&self) -> &'static [TableSchema] {
        schema::PROFILE
    }

    fn units(&self, table: &str) -> usize {
        if table == "frames" { self.profile.frames.len() } else { self.stacks.len() }
    }

    fn column(&self, _: &str, column: &str, units: Range<usize>) -> PolarsResult<Series> {
        let (profile, tree) = (self.profile, &self.profile.stacks);
        let (frames, stacks) =
            (|| profile.frames[units.clone()].iter(), || self.stacks[units.clone()].iter());
        let gem = |frame: &Frame| {
            frame
                .file
                .as_ref()
                .map_or_else(|| frame.owner().to_owned(), |file| file.package.label())
        };
        let names = |node: NodeId| {
            tree.steps(node)
                .into_iter()
                .map(|id| profile.frame(id).name.as_str())
                .collect::<Vec<_>>()
                .join(";")
        };
        Ok(match column {
            "id" => integers(units.clone().map(|id| Some(id as i64))),
            "name" => texts(frames().map(|frame| Some(&frame.name))),
            "file" => {
                texts(frames().map(|frame| Some(&frame.path).filter(|path| !path.is_empty())))
            }
            "line" => integers(frames().map(|frame| frame.line)),
            "gem" => texts(frames().map(|frame| Some(gem(frame)))),
            "self" => integers(frames().map(|frame| Some(frame.counts.own as i64))),
            "total" => integers(frames().map(|frame| Some(frame.counts.total as i64))),
            "stack" => texts(stacks().map(|&(node, _)| Some(names(node)))),
            "leaf" => {
                texts(stacks().map(|&(node, _)| Some(&profile.frame(tree.node(node).step).name)))
            }
            "frame" => integers(stacks().map(|&(node, _)| Some(tree.node(node).step.into()))),
            "depth" => integers(stacks().map(|&(node, _)| Some(tree.upwards(node).count() as i64))),
            "samples" => integers(stacks().map(|&(_, samples)| Some(samples as i64))),
            _ => return Err(no_such_column(column)),
        })
    }
}
