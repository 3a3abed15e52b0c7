//! What holds the heap? The dominator tree as a flame graph, with like siblings merged.

use super::{Flame, FlameTree};
use crate::analysis::top::Measure;
use crate::graph::{Graph, Landing, Node, NodeId, Role, Subtree, Trie};
use crate::heap::{ObjectId, Tally};
use crate::select::naming::{Likeness, Namer};
use crate::select::population::Chosen;
use crate::util::units;

/// Anything deeper is counted in the frame at this depth, so that the picture fits a screen or two.
const MAX_DEPTH: u32 = 40;
/// How many frames down a repeat counts as the same chain.
const MAX_CHAIN_PERIOD: usize = 4;
/// Classes below this fraction of the total share a frame, or a Rails heap would be all slivers.
const OWN_FRAME_FRACTION: u64 = 500;
/// Frames below this fraction are gathered before they are even named.
const NAMED_FRACTION: u64 = 100_000;

/// The key is `None` for the small classes, and for the frame of everything, which comes first.
type Frames = Trie<Option<Likeness>>;

pub fn of(graph: &Graph, chosen: &Chosen, measure: Measure) -> Flame {
    let (namer, retention) = (Namer::new(graph), graph.retention());
    let tops = retention.outermost(chosen.objects.iter().copied());
    let total: Tally = tops.iter().map(|&top| retention.size(top)).sum();
    let (frames, own) = merge(&namer, &tops, measure, |object| {
        measure.of(retention.retained(object)) * OWN_FRAME_FRACTION >= measure.of(total)
    });
    Flame {
        shares: Vec::new(),
        sequence: None,
        tree: name_frames(&frames, &own, &namer),
        title: format!(
            "Retained heap: {} in {}",
            units::bytes(total.bytes),
            units::counted(total.objects, "object")
        ),
        legend: format!(
            "Width: retained {}. Each frame alone keeps alive those above it. Colour: allocating gem. Click to zoom.",
            measure.name()
        ),
        unit: measure.name(),
        has_base: false,
        search_index: None,
        notes: chosen.notes.iter().cloned().chain(graph.doubt()).collect(),
    }
}

/// The frames, and the weight of each without those above it.
fn merge(
    namer: &Namer<'_>,
    tops: &[Subtree],
    measure: Measure,
    is_big: impl Fn(ObjectId) -> bool,
) -> (Frames, Vec<u64>) {
    let (graph, retention) = (namer.graph, namer.graph.retention());
    let (mut frames, mut own) = (Frames::new(), vec![0]);
    frames.add(None, None, ObjectId::NONE);
    // For the objects that retain the current one: where what they retain ends, and their frames.
    let mut above: Vec<(u32, u32)> = Vec::new();
    retention.walk(namer.heap, tops, |object, retained| {
        while above.pop_if(|(end, _)| *end <= retained.start).is_some() {}
        let parent = above.last().map_or(0, |&(_, frame)| frame as usize);
        let is_small_class = graph.role(object) == Role::Module && !is_big(object);
        let likeness = (!is_small_class).then(|| namer.likeness(object));
        let frame = frames
            .step((Some(parent), likeness), object, |frames| land(graph, frames, parent, likeness));
        own.resize(frames.nodes.len(), 0);
        own[frame] += measure.of(Tally::one(namer.heap.bytes(object)));
        above.push((retained.end, frame as u32));
    });
    (frames, own)
}

/// A step repeats the frame under it, or an instance of the same class a few frames down.
fn land(graph: &Graph, frames: &Frames, parent: NodeId, likeness: Option<Likeness>) -> Landing {
    let below = frames.upwards(Some(parent)).take_while(|&frame| frame != 0);
    let repeated = below.take(MAX_CHAIN_PERIOD).enumerate().find(|&(distance, frame)| {
        let frame = &frames.nodes[frame];
        frame.key == likeness && (distance == 0 || graph.role(frame.example) == Role::Instance)
    });
    match repeated {
        Some((_, frame)) => Landing::Repeat(frame),
        None if frames.nodes[parent].depth == MAX_DEPTH => Landing::Join(parent),
        None => Landing::New,
    }
}

fn name_frames(frames: &Frames, own: &[u64], namer: &Namer<'_>) -> FlameTree {
    let (merged, mut totals) = (&frames.nodes, own.to_vec());
    for index in (1..merged.len()).rev() {
        totals[merged[index].parent.unwrap_or(0)] += totals[index];
    }
    let mut tree = FlameTree::default();
    let (mut drawn_as, mut remainders) = (vec![None; merged.len()], vec![(0, 0); merged.len()]);
    drawn_as[0] = Some(FlameTree::ROOT);
    for (index, frame) in merged.iter().enumerate() {
        let Some(under) = frame.parent else { continue };
        let Some(parent) = drawn_as[under] else { continue };
        if totals[index] < totals[0] / NAMED_FRACTION {
            remainders[under] = (remainders[under].0 + 1, remainders[under].1 + totals[index]);
            continue;
        }
        let site = namer.heap.site(frame.example).filter(|_| frame.key.is_some());
        let package = site.as_ref().map(|site| site.file.package.name());
        let child = tree.child(parent, &frame_name(frame, namer), package);
        tree.frames[child].own_weight += own[index];
        drawn_as[index] = Some(child);
    }
    for (drawn, (frames, weight)) in drawn_as.into_iter().zip(remainders) {
        if let Some(parent) = drawn.filter(|_| weight > 0) {
            tree.add_remainder(parent, frames, weight);
        }
    }
    tree
}

fn frame_name(frame: &Node<Option<Likeness>>, namer: &Namer<'_>) -> String {
    let (count, example) = (units::count(frame.objects), frame.example);
    let object =
        if frame.objects == 1 { namer.describe(example) } else { namer.describe_kind(example) };
    let name = match frame.objects {
        1 => object.label,
        _ if frame.key.is_none() => return format!("{count} classes and modules"),
        _ if frame.links > 0 => format!("chain of {count} {}", object.label),
        _ => format!("{count} × {}", object.label),
    };
    match object.site.filter(|_| object.role == Role::Collection) {
        Some(site) => format!("{name} made at {site}"),
        None => name,
    }
}

/// A frame's name without its counts, which differ from dump to dump.
pub fn lasting_name(name: &str) -> String {
    let is_count = |word: &&str| {
        let word = word.trim_matches(['(', ')']);
        word.chars().all(|it| it.is_ascii_digit() || it == ',' || it == '×')
            || ["entr", "element", "byte", "frame"]
                .iter()
                .any(|noun| word.starts_with(noun) && word.len() <= noun.len() + 3)
    };
    name.split(' ').filter(|word| !is_count(word)).collect()
}
