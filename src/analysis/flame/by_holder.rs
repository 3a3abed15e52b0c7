//! What holds the heap? The dominator tree as a flame graph, with like siblings merged.

use rustc_hash::FxHashMap;

use super::{Flame, FlameTree};
use crate::analysis::top::Measure;
use crate::graph::{Reach, Retention, Role, Subtree};
use crate::heap::{ObjectId, Tally, read_ahead};
use crate::select::naming::{Likeness, Namer};
use crate::select::population::Chosen;
use crate::util::units;

/// Anything deeper is counted in the frame at this depth, so that the picture fits a screen or two.
const MAX_DEPTH: usize = 40;
/// How many frames down a repeat counts as the same chain.
const MAX_CHAIN_PERIOD: usize = 4;
/// Classes below this fraction of the total share a frame, or a Rails heap would be all slivers.
const OWN_FRAME_FRACTION: u64 = 500;
/// Frames below this fraction are gathered before they are even named.
const NAMED_FRACTION: u64 = 100_000;

struct Merged {
    parent: usize,
    /// `None` for small classes.
    likeness: Option<Likeness>,
    example: Option<ObjectId>,
    own: Tally,
    depth: usize,
    is_chain: bool,
}

pub fn of(reach: &Reach<'_>, retention: &Retention, chosen: &Chosen, measure: Measure) -> Flame {
    let namer = Namer::new(reach.heap, &reach.roles);
    let tops = retention.outermost(chosen.objects.iter().copied());
    let total: Tally = tops.iter().map(|&top| retention.size(top)).sum();
    let merged = merge(retention, &namer, &tops, |object| {
        measure.of(retention.retained(object)) * OWN_FRAME_FRACTION >= measure.of(total)
    });
    Flame {
        shares: Vec::new(),
        sequence: None,
        tree: name_frames(&merged, &namer, measure),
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
        notes: chosen.notes.iter().cloned().chain(reach.doubt()).collect(),
    }
}

fn merge(
    retention: &Retention,
    namer: &Namer<'_>,
    tops: &[Subtree],
    is_big: impl Fn(ObjectId) -> bool,
) -> Vec<Merged> {
    let mut frames = vec![Merged {
        parent: 0,
        likeness: None,
        example: None,
        own: Tally::default(),
        depth: 0,
        is_chain: false,
    }];
    let mut transitions: FxHashMap<(usize, Option<Likeness>), usize> = FxHashMap::default();
    // For the objects that retain the current one: where what they retain ends, and their frames.
    let mut above: Vec<(u32, u32)> = Vec::new();
    let objects = tops.iter().flat_map(|&top| retention.walk(top));
    for (place, (object, retained)) in (0..).zip(read_ahead(objects, |it| namer.heap.touch(it.0))) {
        while above.pop_if(|(end, _)| *end <= place).is_some() {}
        let parent = above.last().map_or(0, |&(_, frame)| frame as usize);
        let is_small_class = namer.roles.of(object) == Role::Module && !is_big(object);
        let likeness = (!is_small_class).then(|| namer.likeness(object));
        let frame = *transitions.entry((parent, likeness)).or_insert_with(|| {
            let mut below =
                std::iter::successors(Some(parent), |&frame| Some(frames[frame].parent))
                    .take_while(|&frame| frame != 0);
            let repeated =
                below.by_ref().take(MAX_CHAIN_PERIOD).enumerate().find(|&(distance, frame)| {
                    let is_specific = frames[frame]
                        .example
                        .is_some_and(|example| namer.roles.of(example) == Role::Instance);
                    frames[frame].likeness == likeness && (distance == 0 || is_specific)
                });
            if let Some((_, frame)) = repeated {
                frames[frame].is_chain = likeness.is_some();
                frame
            } else if frames[parent].depth == MAX_DEPTH {
                parent
            } else {
                let depth = frames[parent].depth + 1;
                frames.push(Merged {
                    parent,
                    likeness,
                    example: Some(object),
                    own: Tally::default(),
                    depth,
                    is_chain: false,
                });
                frames.len() - 1
            }
        });
        frames[frame].own += Tally::one(namer.heap.bytes(object));
        above.push((place + retained as u32, frame as u32));
    }
    frames
}

fn name_frames(merged: &[Merged], namer: &Namer<'_>, measure: Measure) -> FlameTree {
    let mut totals: Vec<u64> = merged.iter().map(|frame| measure.of(frame.own)).collect();
    for index in (1..merged.len()).rev() {
        totals[merged[index].parent] += totals[index];
    }
    let mut tree = FlameTree::default();
    let (mut drawn_as, mut remainders) = (vec![None; merged.len()], vec![(0, 0); merged.len()]);
    drawn_as[0] = Some(FlameTree::ROOT);
    for (index, frame) in merged.iter().enumerate() {
        let (Some(example), Some(parent)) = (frame.example, drawn_as[frame.parent]) else {
            continue;
        };
        if totals[index] < totals[0] / NAMED_FRACTION {
            remainders[frame.parent] =
                (remainders[frame.parent].0 + 1, remainders[frame.parent].1 + totals[index]);
            continue;
        }
        let site = namer.heap.site(example).filter(|_| frame.likeness.is_some());
        let child = tree.child(
            parent,
            &frame_name(frame, example, namer),
            site.as_ref().map(|site| site.file.package.name()),
        );
        tree.frames[child].own_weight += measure.of(frame.own);
        drawn_as[index] = Some(child);
    }
    for (drawn, (frames, weight)) in drawn_as.into_iter().zip(remainders) {
        if let Some(parent) = drawn.filter(|_| weight > 0) {
            tree.add_remainder(parent, frames, weight);
        }
    }
    tree
}

fn frame_name(frame: &Merged, example: ObjectId, namer: &Namer<'_>) -> String {
    let count = units::count(frame.own.objects);
    let object =
        if frame.own.objects == 1 { namer.describe(example) } else { namer.describe_kind(example) };
    let name = match frame.own.objects {
        1 => object.label,
        _ if frame.likeness.is_none() => return format!("{count} classes and modules"),
        _ if frame.is_chain => format!("chain of {count} {}", object.label),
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
