//! Reads Chrome's `.cpuprofile`, which vernier also writes: a tree of calls, and the node that was
//! running at each sample.

use std::io::Read;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::builder::{Builder, read_json};
use super::model::{Lines, Problem, Profile};
use super::stacks::NodeId;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    nodes: Vec<Node>,
    #[serde(default)]
    samples: Vec<i64>,
    /// Microseconds.
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: i64,
    call_frame: CallFrame,
    #[serde(default)]
    hit_count: u64,
    #[serde(default)]
    children: Vec<i64>,
    /// Written in place of `children` in a trace.
    parent: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    #[serde(default)]
    url: String,
    /// From 0, and -1 if there is none.
    line_number: Option<i32>,
}

pub fn read(stream: &mut dyn Read, mut builder: Builder) -> Result<Profile, Problem> {
    let document: Document = read_json(stream, "a .cpuprofile")?;
    let stacks = document.add_stacks(&mut builder)?;
    let hits = document.nodes.iter().map(|node| (node.id, node.hit_count));
    let hits = hits.filter(|_| document.samples.is_empty());
    for (id, samples) in document.samples.iter().map(|&id| (id, 1)).chain(hits) {
        let node = stacks.get(&id).copied().unwrap_or_else(|| {
            let step = builder.lacking_step();
            builder.lines.child(Lines::EMPTY, step)
        });
        builder.add(node, samples, None);
    }
    let mut profile = builder.finish()?;
    // The first is the wait for the profiler to start.
    let gaps = document.time_deltas.get(1..).unwrap_or_default();
    let mean_nanos = 1e3 * gaps.iter().sum::<f64>() / gaps.len() as f64;
    profile.sample_nanos = Some(mean_nanos).filter(|&nanos| nanos > 0.0);
    profile.mode = Some("wall".to_owned());
    profile.timeline = profile.timeline.filter(|_| !document.samples.is_empty());
    Ok(profile)
}

impl Document {
    /// The stack of each node, by its id.
    fn add_stacks(&self, builder: &mut Builder) -> Result<FxHashMap<i64, NodeId>, Problem> {
        let not_a_tree = || "its `nodes` are not a tree; was the file edited?".to_owned();
        // vernier counts no hits, and gives the line that was running in place of a method's first.
        let has_running_lines = self.nodes.iter().all(|node| node.hit_count == 0);
        let by_id = FxHashMap::from_iter(self.nodes.iter().map(|node| (node.id, node)));
        let mut children: FxHashMap<i64, Vec<i64>> = FxHashMap::default();
        for node in &self.nodes {
            children.entry(node.id).or_default().extend(&node.children);
            let parent = node.parent.and_then(|id| by_id.get(&id));
            if let Some(parent) = parent.filter(|parent| parent.children.is_empty()) {
                children.entry(parent.id).or_default().push(node.id);
            }
        }
        let called = FxHashSet::from_iter(children.values().flatten());
        let roots = self.nodes.iter().filter(|node| !called.contains(&node.id));
        let mut pending = Vec::from_iter(roots.map(|node| (Lines::EMPTY, node)));
        let mut stacks = FxHashMap::default();
        while let Some((caller, node)) = pending.pop() {
            let stack = node.call_frame.on_top_of(caller, builder, has_running_lines);
            if stacks.insert(node.id, stack).is_some() {
                return Err(not_a_tree());
            }
            let callees = children[&node.id].iter().rev().filter_map(|id| by_id.get(id));
            pending.extend(callees.map(|&callee| (stack, callee)));
        }
        if stacks.len() == self.nodes.len() { Ok(stacks) } else { Err(not_a_tree()) }
    }
}

impl CallFrame {
    fn on_top_of(&self, caller: NodeId, builder: &mut Builder, is_running_line: bool) -> NodeId {
        let name = match self.function_name.as_str() {
            "(root)" if caller == Lines::EMPTY => return caller,
            "" => "(anonymous)",
            name => name,
        };
        let line = self.line_number.map_or(0, |line| i64::from(line) + 1);
        let (start, running) = if is_running_line { (None, line) } else { (Some(line), 0) };
        let frame = builder.frame(name, self.url.trim_start_matches("file://"), start);
        builder.lines.child(caller, (frame, running))
    }
}
