//! Folded stacks, straight from a profile's own tree.

use std::io::{self, Write};

use crate::heap::Interner;
use crate::profile::{Profile, Stacks};
use crate::render::reports::flame::folded_name;

/// Each stack of names once.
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
