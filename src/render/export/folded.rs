//! Writes folded stacks, the text that flame graph tools read: `gem;file;line;class 4096`.

use std::io::{self, Write};

use crate::analysis::flame::{Flame, FlameTree, Frame, FrameIndex};
use crate::heap::Interner;
use crate::profile::{Profile, Stacks};
use crate::render::escape::printable;

/// Writes each distinct stack of a profile once.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut names: Interner<String> = Interner::default();
    let numbers: Vec<u32> =
        profile.frames.iter().map(|frame| names.intern(&folded_name(&frame.name))).collect();
    let (names, mut stacks) = (names.into_values(), <Stacks>::default());
    stacks.absorb(&profile.stacks, |id| Some(numbers[id as usize]));
    for (node, samples) in stacks.sampled() {
        let steps: Vec<&str> =
            stacks.steps(node).into_iter().map(|name| names[name as usize].as_str()).collect();
        writeln!(out, "{} {samples}", steps.join(";"))?;
    }
    Ok(())
}

/// One line for each frame that has a weight of its own. In a comparison, the base's weight comes
/// before that weight, as flame graph tools expect.
pub fn of_flame(flame: &Flame) -> String {
    let spell = |index: FrameIndex| folded_name(&flame.tree.frames[index].name);
    lines(flame, &flame.tree, flame.has_base, spell).into_iter().map(|line| line + "\n").collect()
}

fn folded_name(name: &str) -> String {
    printable(name).replace(';', ",")
}

/// The lines of `tree`, which is the flame's own or a pruned copy, in drawing order. `spell` gives
/// a frame's name, which must not contain a `;`.
pub(super) fn lines(
    flame: &Flame,
    tree: &FlameTree,
    with_base: bool,
    mut spell: impl FnMut(FrameIndex) -> String,
) -> Vec<String> {
    if let Some(sequence) = &flame.sequence {
        let names: Vec<String> = (0..tree.frames.len()).map(spell).collect();
        return sequence.iter().map(|&stack| timeline_line(tree, &names, stack)).collect();
    }
    let (mut lines, mut path) = (Vec::new(), Vec::new());
    for (index, depth) in tree.walk().into_iter().skip(1) {
        close_frames(&mut path, depth - 1, with_base, &mut lines);
        path.push((spell(index), &tree.frames[index]));
    }
    close_frames(&mut path, 0, with_base, &mut lines);
    lines
}

fn timeline_line(tree: &FlameTree, names: &[String], (leaf, weight): (FrameIndex, u64)) -> String {
    let upwards = std::iter::successors(Some(leaf), |&index| Some(tree.frames[index].parent));
    let upwards = upwards.take_while(|&index| index != FlameTree::ROOT);
    let mut path: Vec<&str> = upwards.map(|index| names[index].as_str()).collect();
    path.reverse();
    format!("{} {weight}", path.join(";"))
}

/// The names and frames from the root down to the frame being written.
type OpenFrames<'a> = Vec<(String, &'a Frame)>;

/// Shortens `path` to `depth` frames, with a line for the own weight of each that is dropped. That
/// weight thus follows the frame's children, so that they are drawn from its left edge.
fn close_frames(path: &mut OpenFrames, depth: usize, with_base: bool, out: &mut Vec<String>) {
    while let Some(&(_, frame)) = path.last().filter(|_| path.len() > depth) {
        if frame.own_weight > 0 || (with_base && frame.own_base > 0) {
            let names: Vec<&str> = path.iter().map(|(name, _)| name.as_str()).collect();
            let base = if with_base { format!(" {}", frame.own_base) } else { String::new() };
            out.push(format!("{}{base} {}", names.join(";"), frame.own_weight));
        }
        path.pop();
    }
}
