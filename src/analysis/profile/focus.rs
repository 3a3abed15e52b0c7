//! Applies `--focus`, `--ignore`, `--hide` and `--gem` to a profile. The result is a narrower
//! profile, on which the other analyses work as usual.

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
    /// `None` if `text` is not a valid regular expression, in which case it matches only literally.
    regex: Option<Regex>,
}

impl std::str::FromStr for Pattern {
    type Err = String;

    /// Any text but the empty one is a pattern. Ruby's method names are full of operators, so a
    /// pattern such as `Array#[]` also matches literally.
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

    /// For each frame, whether the pattern matches its method's name. If the pattern is the whole
    /// name of a method, only that method matches.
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

/// The filters that the user gave for a profile.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    /// If there are any of these, only samples whose stack has a matching frame are kept.
    pub focus: Vec<Pattern>,
    /// Samples whose stack has a matching frame are dropped.
    pub ignore: Vec<Pattern>,
    /// Matching frames are taken out of their stacks, and their time goes to their callers.
    pub hide: Vec<Pattern>,
    /// If there are any of these, the frames of all other gems are hidden in the same way.
    pub gems: Vec<String>,
    /// The choice of threads and states. It is applied while the profile is read, since a
    /// [`Profile`]'s stacks have neither.
    pub choice: Choice,
}

impl Focus {
    pub fn of_gem(name: &str) -> Self {
        Self { gems: vec![name.to_owned()], ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        !self.filters_frames() && self.choice.is_empty()
    }

    /// Whether any filter applies to frames, as opposed to threads and states.
    fn filters_frames(&self) -> bool {
        self.flags().next().is_some() || !self.gems.is_empty()
    }

    /// Each pattern, with the name of its flag.
    fn flags(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let flags = [("focus", &self.focus), ("ignore", &self.ignore), ("hide", &self.hide)];
        flags.into_iter().flat_map(|(flag, patterns)| patterns.iter().map(move |it| (flag, it)))
    }

    /// Narrows `profile`, and notes each filter that matches nothing. Its total of `samples` stays
    /// that of the whole profile, so that shares keep their meaning.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile> {
        if !self.filters_frames() {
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
        let marks: Vec<FrameMatch> = profile.frames.iter().map(|frame| self.marks(frame)).collect();
        // Without lines in the stacks, the samples of lines can be estimated for `--gem` alone.
        if profile.lines.is_none() && self.flags().next().is_none() {
            let is_kept = Vec::from_iter(marks.iter().map(|it| !it.hidden));
            charge_lines(&mut profile, &is_kept);
            let hidden = profile.frames.iter_mut().zip(is_kept).filter(|(_, is_kept)| !is_kept);
            hidden.for_each(|(frame, _)| frame.lines.clear());
        } else {
            profile.frames.iter_mut().for_each(|frame| frame.lines.clear());
        }
        let (stacks, places) = self.filter_stacks(&profile.stacks, |frame| marks[frame as usize]);
        profile.stacks = stacks;
        profile.lines = profile
            .lines
            .map(|lines| self.filter_stacks(&lines, |(frame, _)| marks[frame as usize]).0);
        let kept = |(node, samples): (NodeId, u64)| Some((places[node as usize]?, samples));
        profile.timeline = profile.timeline.map(|all| all.into_iter().filter_map(kept).collect());
        profile.recount();
        profile.chosen_by = Some(self.to_string());
        Ok(profile)
    }

    fn marks(&self, frame: &Frame) -> FrameMatch {
        let any = |patterns: &[Pattern]| patterns.iter().any(|it| it.matches(frame));
        let is_chosen = self.gems.is_empty() || self.gems.iter().any(|gem| is_of_gem(frame, gem));
        let hidden = !is_chosen || any(&self.hide);
        FrameMatch { focused: any(&self.focus), ignored: any(&self.ignore), hidden }
    }

    /// Filters a tree of stacks. Returns the stacks that are kept, without their hidden frames, and
    /// for each old node its number among them, or `None` if it was dropped.
    fn filter_stacks<S: Copy + Eq + Hash + Default>(
        &self,
        all: &Stacks<S>,
        match_of: impl Fn(S) -> FrameMatch,
    ) -> (Stacks<S>, Vec<Option<NodeId>>) {
        let mut kept = Stacks::default();
        // For each node, its new number and whether any frame of its stack is focused or ignored.
        let mut states = vec![(0, self.focus.is_empty(), false)];
        for node in &all.nodes[1..] {
            let (parent, focused, ignored) = states[node.parent as usize];
            let marks = match_of(node.step);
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

/// What the filters say of one frame.
#[derive(Clone, Copy)]
struct FrameMatch {
    focused: bool,
    ignored: bool,
    hidden: bool,
}

/// Refuses a profile that lacks stacks. `purpose` names what needs them, such as "a flame graph".
pub fn require_stacks(profile: &Profile, purpose: &str) -> Result<()> {
    if profile.has_all_stacks {
        return Ok(());
    }
    let shortcoming = match profile.has_stacks() {
        true if profile.readings.iter().any(|reading| reading.cut) => "the stacks are cut short",
        true => "some of the profiles have no stacks",
        false => "the profile has no stacks",
    };
    let problem = format!(
        "{shortcoming}, which {purpose} cannot do without; `top`, `summary` and `inspect` can. To get them, profile with `raw: true`:\n  \
         StackProf.run(mode: :cpu, raw: true, out: \"profile.dump\") {{ … }}"
    );
    Err(profile.refusal(problem))
}
