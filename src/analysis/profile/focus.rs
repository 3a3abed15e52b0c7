//! Narrows a profile to some of its samples and frames.

use std::fmt;
use std::hash::Hash;

use regex_lite::Regex;

use super::charging::charge_lines;
use crate::profile::{Choice, Frame, NodeId, Profile, Stacks};
use crate::select::filter::{gem_matches, nearest};
use crate::util::error::Result;

/// A regular expression, matched anywhere in a frame's name or path.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    regex: Option<Regex>,
}

impl std::str::FromStr for Pattern {
    type Err = String;

    /// Ruby's names are full of operators, so the text also matches as it stands: `Array#[]`.
    fn from_str(text: &str) -> std::result::Result<Self, String> {
        if text.is_empty() {
            return Err("expected a regular expression such as 'Shop::|rack'".to_owned());
        }
        Ok(Self { text: text.to_owned(), regex: Regex::new(text).ok() })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl Pattern {
    pub fn matches_text(&self, text: &str) -> bool {
        text.contains(&self.text) || self.regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }

    /// For each frame, whether the pattern names its method. A whole name chooses that method alone.
    pub fn methods<'a>(&self, frames: impl Iterator<Item = &'a Frame> + Clone) -> Vec<bool> {
        let is_whole = frames.clone().any(|frame| frame.name == self.text);
        let is_named =
            |name: &str| if is_whole { name == self.text } else { self.matches_text(name) };
        frames.map(|frame| is_named(&frame.name)).collect()
    }

    pub fn matches(&self, frame: &Frame) -> bool {
        self.matches_text(&frame.name) || self.matches_text(&frame.path)
    }

    /// The message for a pattern that matches no frame, with the names that are most like it.
    pub fn miss(&self, profile: &Profile) -> String {
        let near = nearest(&self.text, profile.frames.iter().map(|frame| frame.name.clone()));
        let near =
            if near.is_empty() { String::new() } else { format!("; near: {}", near.join(", ")) };
        let invalid =
            if self.regex.is_none() { " as text, and is no regular expression" } else { "" };
        format!("{self} matches nothing{invalid}{near}")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Focus {
    /// Only samples with such a frame are kept.
    pub focus: Vec<Pattern>,
    /// Samples with such a frame are dropped.
    pub ignore: Vec<Pattern>,
    /// Such frames are taken out of their stacks.
    pub hide: Vec<Pattern>,
    /// Frames of other gems are taken out, so that their time goes to the nearest caller of these.
    pub gems: Vec<String>,
    /// For the reader, since a [`Profile`] has neither threads nor states in its stacks.
    pub choice: Choice,
}

impl Focus {
    pub fn of_gem(name: &str) -> Self {
        Self { gems: vec![name.to_owned()], ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !self.sifts() && self.choice.is_empty()
    }

    fn sifts(&self) -> bool {
        self.flags().next().is_some() || !self.gems.is_empty()
    }

    fn flags(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let flags = [("focus", &self.focus), ("ignore", &self.ignore), ("hide", &self.hide)];
        flags.into_iter().flat_map(|(flag, patterns)| patterns.iter().map(move |it| (flag, it)))
    }

    /// `samples` stays that of the whole profile, so that shares keep their meaning.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile> {
        if !self.sifts() {
            return Ok(profile);
        }
        require_stacks(&profile, "--gem, --focus, --ignore and --hide")?;
        for gem in &self.gems {
            if !profile.frames.iter().any(|frame| is_of_gem(frame, gem)) {
                profile
                    .notes
                    .push(format!("--gem {gem} matches nothing; `top --by gem` lists them"));
            }
        }
        for (flag, pattern) in self.flags() {
            if !profile.frames.iter().any(|frame| pattern.matches(frame)) {
                profile.notes.push(format!("--{flag} {}", pattern.miss(&profile)));
            }
        }
        let marks: Vec<Marks> = profile.frames.iter().map(|frame| self.marks(frame)).collect();
        if profile.lines.is_none() && self.flags().next().is_none() {
            let is_kept = Vec::from_iter(marks.iter().map(|it| !it.hidden));
            charge_lines(&mut profile, &is_kept);
            let hidden = profile.frames.iter_mut().zip(is_kept).filter(|(_, is_kept)| !is_kept);
            hidden.for_each(|(frame, _)| frame.lines.clear());
        } else {
            profile.frames.iter_mut().for_each(|frame| frame.lines.clear());
        }
        let (stacks, places) = self.sift(&profile.stacks, |frame| marks[frame as usize]);
        profile.stacks = stacks;
        profile.lines =
            profile.lines.map(|lines| self.sift(&lines, |(frame, _)| marks[frame as usize]).0);
        let kept = |(node, samples): (NodeId, u64)| Some((places[node as usize]?, samples));
        profile.timeline = profile.timeline.map(|all| all.into_iter().filter_map(kept).collect());
        profile.recount();
        profile.chosen_by = Some(self.to_string());
        Ok(profile)
    }

    fn marks(&self, frame: &Frame) -> Marks {
        let any = |patterns: &[Pattern]| patterns.iter().any(|it| it.matches(frame));
        let is_chosen = self.gems.is_empty() || self.gems.iter().any(|gem| is_of_gem(frame, gem));
        let hidden = !is_chosen || any(&self.hide);
        Marks { focused: any(&self.focus), ignored: any(&self.ignore), hidden }
    }

    /// The stacks that are kept, without their hidden frames, and each old node's number among them.
    fn sift<S: Copy + Eq + Hash + Default>(
        &self,
        all: &Stacks<S>,
        marks_of: impl Fn(S) -> Marks,
    ) -> (Stacks<S>, Vec<Option<NodeId>>) {
        let mut kept = Stacks::default();
        // For each node, its new number and whether any frame of its stack is focused or ignored.
        let mut states = vec![(0, self.focus.is_empty(), false)];
        for node in &all.nodes[1..] {
            let (parent, focused, ignored) = states[node.parent as usize];
            let marks = marks_of(node.step);
            let place = if marks.hidden { parent } else { kept.child(parent, node.step) };
            states.push((place, focused || marks.focused, ignored || marks.ignored));
        }
        let mut places = Vec::new();
        for (node, (place, focused, ignored)) in all.nodes.iter().zip(states) {
            let is_kept = focused && !ignored;
            kept.add(place, if is_kept { node.samples } else { 0 });
            places.push(is_kept.then_some(place));
        }
        (kept, places)
    }
}

impl fmt::Display for Focus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gems = self.gems.iter().map(|gem| format!("--gem {gem}"));
        let words = gems.chain(self.flags().map(|(flag, it)| format!("--{flag} {it}")));
        formatter.write_str(&Vec::from_iter(words).join(" "))
    }
}

fn is_of_gem(frame: &Frame, pattern: &str) -> bool {
    frame.file.as_ref().is_some_and(|file| gem_matches(pattern, &file.package))
}

/// Which of the three flags match a frame.
#[derive(Clone, Copy)]
struct Marks {
    focused: bool,
    ignored: bool,
    hidden: bool,
}

/// Refuses a profile that lacks stacks. `purpose` names what needs them, such as "a flame graph".
pub fn require_stacks(profile: &Profile, purpose: &str) -> Result<()> {
    if profile.has_all_stacks {
        return Ok(());
    }
    let lack = match profile.has_stacks() {
        true if profile.readings.iter().any(|reading| reading.cut) => "the stacks are cut short",
        true => "some of the profiles have no stacks",
        false => "the profile has no stacks",
    };
    let problem = format!(
        "{lack}, which {purpose} cannot do without; `top`, `summary` and `inspect` can. To get them, profile with `raw: true`:\n  \
         StackProf.run(mode: :cpu, raw: true, out: \"profile.dump\") {{ … }}"
    );
    Err(profile.refusal(problem))
}
