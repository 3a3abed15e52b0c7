//! Builds the flame graph of what holds the heap.
//!
//! The graph is the dominator tree: each object stands on the one that alone keeps it alive, so a
//! frame's width is its retained size. Siblings that are alike, such as 10,000 Orders in one Array,
//! are merged into one frame, and so are the links of a chain.

use super::{Flame, FlameTree};
use crate::analysis::top::Measure;
use crate::graph::{Graph, Landing, Node, NodeId, Role, Subtree, Trie};
use crate::heap::{ObjectId, Tally};
use crate::select::naming::{Likeness, Namer};
use crate::select::population::Chosen;
use crate::util::units;

/// Anything deeper is counted in the frame at this depth, so that the picture fits a screen or two.
const MAX_DEPTH: u32 = 40;
/// An object counts as a link of a chain if a frame of its kind is at most this many frames below
/// it.
const MAX_CHAIN_PERIOD: usize = 4;
/// A class that retains less than the total divided by this shares one frame with the other small
/// classes. Otherwise a Rails heap would be all slivers.
const OWN_FRAME_DIVISOR: u64 = 500;
/// Frames smaller than the total divided by this are merged into a remainder before they are named.
const NAMED_FRAME_DIVISOR: u64 = 100_000;

/// The merged frames, before they have names. Node 0 is the root. The key is `None` for the root
/// and for a frame of small classes.
type Frames = Trie<Option<Likeness>>;

/// The flame graph of all that the `chosen` objects retain.
pub fn of(graph: &Graph, chosen: &Chosen, measure: Measure) -> Flame {
    let (namer, retention) = (Namer::new(graph), graph.retention());
    let tops = retention.outermost(chosen.objects.iter().copied());
    let total: Tally = tops.iter().map(|&top| retention.size(top)).sum();
    let (frames, own) = merge(&namer, &tops, measure, |object| {
        measure.of(retention.retained(object)) * OWN_FRAME_DIVISOR >= measure.of(total)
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

/// Merges the objects in the subtrees `tops` into frames. Returns the frames and the own weight of
/// each, which excludes the frames above it. `is_big` says which classes get a frame to themselves.
fn merge(
    namer: &Namer<'_>,
    tops: &[Subtree],
    measure: Measure,
    is_big: impl Fn(ObjectId) -> bool,
) -> (Frames, Vec<u64>) {
    let (graph, retention) = (namer.graph, namer.graph.retention());
    let (mut frames, mut own) = (Frames::new(), vec![0]);
    frames.add(None, None, ObjectId::NONE);
    // A stack of the objects that retain the current one. Each entry has the position in the walk
    // at which that object's subtree ends, and the object's frame.
    let mut above: Vec<(u32, u32)> = Vec::new();
    retention.walk(namer.heap, tops, |object, retained| {
        while above.pop_if(|(end, _)| *end <= retained.start).is_some() {}
        let parent = above.last().map_or(0, |&(_, frame)| frame as usize);
        let is_small_class = graph.role(object) == Role::Module && !is_big(object);
        let likeness = (!is_small_class).then(|| namer.likeness(object));
        let frame = frames.step((Some(parent), likeness), object, |frames| {
            choose_frame(graph, frames, parent, likeness)
        });
        own.resize(frames.nodes.len(), 0);
        own[frame] += measure.of(Tally::one(namer.heap.bytes(object)));
        above.push((retained.end, frame as u32));
    });
    (frames, own)
}

/// Chooses the frame for an object that is held from the frame `parent`.
///
/// It is folded into `parent` if it is alike, or into a frame a little further down if that has
/// instances of its class. So a linked list is one frame, and not a tower. Otherwise it gets a new
/// frame, unless the graph is already at its greatest depth.
fn choose_frame(
    graph: &Graph,
    frames: &Frames,
    parent: NodeId,
    likeness: Option<Likeness>,
) -> Landing {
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

/// Turns the merged frames into a [`FlameTree`] with names, replacing the tiny ones by remainders.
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
        if totals[index] < totals[0] / NAMED_FRAME_DIVISOR {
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

/// The label of a frame, such as `750 × Order` or `chain of 90 Node`.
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

/// A frame's name without its counts, which differ from dump to dump. Frames of two dumps are
/// matched by this.
pub fn lasting_name(name: &str) -> String {
    name.split(' ').filter(|word| !is_part_of_count(word)).collect()
}

/// Whether `word` is a number, a `×`, or a noun that follows a number and changes with it, as in
/// `(1 entry)` and `(2 entries)`.
fn is_part_of_count(word: &str) -> bool {
    let word = word.trim_matches(['(', ')']);
    word.chars().all(|it| it.is_ascii_digit() || it == ',' || it == '×')
        || ["entr", "element", "byte", "frame"]
            .iter()
            .any(|noun| word.starts_with(noun) && word.len() <= noun.len() + 3)
}
