//! Lays out a profile's stacks as a flame graph: merged, upside down, or in the order of time.

use std::collections::BTreeMap;

use super::comparison::{Run, check_alike};
use super::focus::require_stacks;
use super::search_index::SearchIndex;
use crate::analysis::flame::{Flame, FlameTree, FrameIndex};
use crate::profile::{Frame, FrameId, NodeId, Profile, Stacks, Weight};
use crate::select::grouping::ranked;
use crate::util::error::Result;
use crate::util::units;

/// A long timeline is cut into this many slices, which is one for each pixel of its width.
const TIMELINE_SLICES: u64 = 1_200;
/// A frame counts as only passing the work on if one callee has this share of its samples.
const PASSES_ON: f64 = 0.9;
/// A chain with fewer `call` frames than this is not folded as middleware.
const FEWEST_FOLDED: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    /// Callers first, with equal stacks merged.
    #[default]
    Merged,
    /// The running methods first, and then their callers.
    Reversed,
    /// Callers first, with the samples in the order in which they were taken.
    Timeline,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FlameOptions {
    pub layout: Layout,
    pub fold_middleware: bool,
    /// With `Some(5000)`, sibling frames that each have less than 1/5,000 of the whole may be drawn as
    /// one frame. `None` keeps every frame.
    pub smallest_fraction: Option<u64>,
}

pub fn of(mut profile: Profile, options: FlameOptions) -> Result<Flame> {
    if !profile.has_stacks() {
        require_stacks(&profile, "a flame graph")?;
    }
    let in_stacks = profile.stacks.totals()[0];
    let mut notes = profile.notes.clone();
    if !profile.has_all_stacks {
        let [drawn, all] = [in_stacks, profile.samples].map(units::count);
        notes.push(format!("only {drawn} of the {all} samples have stacks, and are drawn"));
    }
    // Both are taken before folding, which removes frames from the stacks.
    let (shares, search_index) = (gem_shares(&profile), SearchIndex::of(&profile));
    if options.fold_middleware && !fold_middleware(&mut profile) {
        notes.push(
            "found no run of `call` frames to fold; --hide PATTERN takes out any frames".to_owned(),
        );
    }
    let smallest = options.smallest_fraction.map_or(0, |fraction| in_stacks / fraction).max(1);
    let ((tree, sequence), order) = match options.layout {
        Layout::Merged => ((merged(&profile, smallest), None), "Bottom to top: caller to callee."),
        Layout::Reversed => {
            ((reversed(&profile, smallest), None), "Bottom to top: running method to its callers.")
        }
        Layout::Timeline => {
            (timeline(&profile, options.smallest_fraction.is_some())?, "Left to right: time.")
        }
    };
    let amount = match profile.weight {
        Weight::Samples => units::counted(in_stacks, "sample"),
        _ => units::speller(profile.unit())(in_stacks),
    };
    let chosen = profile.chosen_by.as_ref().map(|flags| format!(" ({flags})")).unwrap_or_default();
    Ok(Flame {
        tree,
        sequence,
        shares,
        title: format!("{}: {amount}{chosen}", profile.title()),
        legend: format!(
            "Width: {}. {order} Colour: gem; C functions are grey. Click to zoom.",
            profile.unit()
        ),
        unit: profile.unit(),
        has_base: false,
        search_index: Some(search_index),
        notes,
    })
}

/// The graph of `profile`, coloured by how each frame has changed since `base`.
///
/// If the two were merged from different numbers of runs, the base is scaled to as many runs as
/// `profile` has. They are not scaled to the same total, since that would hide a general slowdown.
pub fn against(profile: Profile, base: Profile, options: FlameOptions) -> Result<Flame> {
    check_alike([&[Run::of(&base)], &[Run::of(&profile)]])?;
    if profile.weight != base.weight {
        let (unit, other) = (profile.unit(), base.unit());
        return Err(
            profile.refusal(format!("it counts {unit} and its base {other}; profile both alike"))
        );
    }
    let scale = units::ratio(profile.runs, base.runs);
    let mut flame = of(profile, options)?;
    flame.compare_with(&of(base, options)?, scale, str::to_owned);
    Ok(flame)
}

/// The samples of each gem, most first. A C function's samples count for the Ruby code that called it.
fn gem_shares(profile: &Profile) -> Vec<(String, u64)> {
    let owner = |node: NodeId| {
        let frames = || profile.stacks.upwards(node).map(|id| profile.frame(id));
        frames().find(|it| it.file.is_some() || it.is_gc()).or(frames().next()).map(Frame::owner)
    };
    let owned =
        profile.stacks.sampled().filter_map(|(node, samples)| Some((owner(node)?, samples)));
    let in_stacks = profile.frames.iter().filter(|it| it.file.is_some() && it.counts.total > 0);
    let shares = ranked(owned.chain(in_stacks.map(|it| (it.owner(), 0))));
    shares.into_iter().map(|(owner, samples)| (owner.to_owned(), samples)).collect()
}

fn add(tree: &mut FlameTree, parent: FrameIndex, frame: &Frame) -> FrameIndex {
    tree.child(parent, &frame.name, Some(frame.owner()))
}

/// The tree from callers to callees. Siblings that weigh less than `smallest` become one frame.
fn merged(profile: &Profile, smallest: u64) -> FlameTree {
    let (mut tree, totals) = (FlameTree::default(), profile.stacks.totals());
    let (mut places, mut remainders) = (vec![Some(FlameTree::ROOT)], BTreeMap::new());
    for (node, &total) in profile.stacks.nodes.iter().zip(&totals).skip(1) {
        let parent = places[node.parent as usize].filter(|_| total > 0);
        let place = parent
            .filter(|_| total >= smallest)
            .map(|parent| add(&mut tree, parent, profile.frame(node.step)));
        match (parent, place) {
            (_, Some(place)) => tree.frames[place].own_weight += node.samples,
            (Some(parent), None) => {
                let (frames, weight) = remainders.entry(parent).or_insert((0, 0));
                (*frames, *weight) = (*frames + 1, *weight + total);
            }
            (None, None) => {}
        }
        places.push(place);
    }
    remainders
        .into_iter()
        .for_each(|(parent, (frames, weight))| _ = tree.add_remainder(parent, frames, weight));
    tree
}

/// The tree from the running methods to their callers.
///
/// Reversed stacks have few frames in common, so the whole tree could be huge. It is therefore built
/// one level at a time, and a branch ends where it weighs less than `smallest`.
fn reversed(profile: &Profile, smallest: u64) -> FlameTree {
    let (stacks, mut tree) = (&profile.stacks, FlameTree::default());
    let mut pending: Vec<(FrameIndex, Vec<(NodeId, u64)>)> =
        vec![(FlameTree::ROOT, stacks.sampled().collect())];
    while let Some((parent, mut rests)) = pending.pop() {
        rests.sort_unstable_by_key(|&(node, _)| stacks.node(node).step);
        let (mut thin_frames, mut thin_weight) = (0, 0);
        for alike in rests.chunk_by(|a, b| stacks.node(a.0).step == stacks.node(b.0).step) {
            let weight: u64 = alike.iter().map(|rest| rest.1).sum();
            if weight < smallest {
                (thin_frames, thin_weight) = (thin_frames + 1, thin_weight + weight);
                continue;
            }
            let place = add(&mut tree, parent, profile.frame(stacks.node(alike[0].0).step));
            let callers = alike.iter().map(|&(node, samples)| (stacks.node(node).parent, samples));
            let callers: Vec<_> = callers.filter(|&(node, _)| node != <Stacks>::EMPTY).collect();
            tree.frames[place].own_weight +=
                weight - callers.iter().map(|rest| rest.1).sum::<u64>();
            pending.push((place, callers));
        }
        if thin_frames > 0 {
            tree.add_remainder(parent, thin_frames, thin_weight);
        }
    }
    tree
}

/// The innermost frame of each stack in the order of time, with the weight of its samples in a row.
type Sequence = Vec<(FrameIndex, u64)>;

/// The stacks in the order of time.
///
/// With `may_thin`, a long profile is cut into [`TIMELINE_SLICES`] equal slices, and each slice shows
/// the stack that was running in its middle.
fn timeline(profile: &Profile, may_thin: bool) -> Result<(FlameTree, Option<Sequence>)> {
    let problem = "this profile does not have the order of its samples; leave out --timeline";
    let all = profile.timeline.as_ref().ok_or_else(|| profile.refusal(problem))?;
    let mut records: Vec<(NodeId, u64)> = Vec::new();
    if may_thin && all.len() as u64 > TIMELINE_SLICES {
        let total: u128 = all.iter().map(|record| u128::from(record.1)).sum();
        let edge =
            |halves: u64| (total * u128::from(halves) / u128::from(2 * TIMELINE_SLICES)) as u64;
        let (mut slice, mut elapsed) = (0, 0);
        for &(node, samples) in all {
            elapsed += samples;
            while slice < TIMELINE_SLICES && edge(2 * slice + 1) < elapsed {
                records.push((node, edge(2 * slice + 2) - edge(2 * slice)));
                slice += 1;
            }
        }
    } else {
        records.clone_from(all);
    }
    records.retain(|&(node, samples)| node != <Stacks>::EMPTY && samples > 0);
    let (mut tree, mut places, mut sequence) = (FlameTree::default(), BTreeMap::new(), Vec::new());
    for (node, samples) in records {
        let place = *places.entry(node).or_insert_with(|| {
            let frames = profile.stacks.steps(node).into_iter().map(|id| profile.frame(id));
            frames.fold(FlameTree::ROOT, |parent, frame| add(&mut tree, parent, frame))
        });
        tree.frames[place].own_weight += samples;
        sequence.push((place, samples));
    }
    Ok((tree, Some(sequence)))
}

/// Replaces each chain of middleware with one frame, and returns whether there was any.
///
/// A chain runs from a `call` frame to a later one, and each frame in it passes nearly all its
/// samples on to one callee, which is called its heir here. Whatever else the frames of the chain
/// call becomes a callee of the new frame.
fn fold_middleware(profile: &mut Profile) -> bool {
    let (stacks, totals) = (&profile.stacks, profile.stacks.totals());
    let mut heirs: Vec<Option<usize>> = vec![None; totals.len()];
    for (index, node) in stacks.nodes.iter().enumerate().skip(1) {
        if totals[index] > 0
            && totals[index] as f64 >= PASSES_ON * totals[node.parent as usize] as f64
        {
            heirs[node.parent as usize] = Some(index);
        }
    }
    let is_call = |frame: &Frame| frame.name.ends_with("#call") || frame.name.ends_with(".call");
    let is_call: Vec<bool> = profile.frames.iter().map(is_call).collect();
    let is_call = |index: usize| is_call[stacks.nodes[index].step as usize];
    let (mut folded, mut places) = (Stacks::default(), vec![None; totals.len()]);
    places[0] = Some(<Stacks>::EMPTY);
    let frames_before = profile.frames.len();
    for (index, node) in stacks.nodes.iter().enumerate().skip(1) {
        if places[index].is_none() {
            let mut run: Vec<usize> =
                std::iter::successors(Some(index), |&step| heirs[step].filter(|_| is_call(index)))
                    .collect();
            while run.len() > 1 && run.pop_if(|&mut step| !is_call(step)).is_some() {}
            let mut step = node.step;
            if run.iter().filter(|&&step| is_call(step)).count() >= FEWEST_FOLDED {
                let last = &profile.frames[stacks.nodes[run[run.len() - 1]].step as usize];
                let frames = units::counted(run.len() as u64, "frame");
                let name = format!("({frames} of middleware, up to {})", last.name);
                profile.frames.push(Frame { name, ..Frame::default() });
                step = profile.frames.len() as FrameId - 1;
            } else {
                run.truncate(1);
            }
            let place = folded.child(places[node.parent as usize].unwrap_or_default(), step);
            run.into_iter().for_each(|step| places[step] = Some(place));
        }
        folded.add(places[index].unwrap_or_default(), node.samples);
    }
    for (node, _) in profile.timeline.iter_mut().flatten() {
        *node = places[*node as usize].unwrap_or_default();
    }
    profile.stacks = folded;
    profile.frames.len() > frames_before
}
