//! Narrows a profile to some of its samples and frames.

use std::fmt;
use std::hash::Hash;

use regex_lite::Regex;

use crate::profile::{Frame, FrameId, Profile, Stacks};
use crate::select::filter::nearest;
use crate::util::error::{Error, Result};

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

    pub fn matches(&self, frame: &Frame) -> bool {
        self.matches_text(&frame.name) || self.matches_text(&frame.path)
    }

    /// `matches nothing`, with why or what is near.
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
}

impl Focus {
    pub fn is_empty(&self) -> bool {
        self.flags().next().is_none()
    }

    fn flags(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let flags = [("focus", &self.focus), ("ignore", &self.ignore), ("hide", &self.hide)];
        flags.into_iter().flat_map(|(flag, patterns)| patterns.iter().map(move |it| (flag, it)))
    }

    /// `samples` stays that of the whole profile, so that shares keep their meaning.
    pub fn apply(&self, mut profile: Profile) -> Result<Profile> {
        if self.is_empty() {
            return Ok(profile);
        }
        require_stacks(&profile, "--focus, --ignore and --hide")?;
        for (flag, pattern) in self.flags() {
            if !profile.frames.iter().any(|frame| pattern.matches(frame)) {
                profile.notes.push(format!("--{flag} {}", pattern.miss(&profile)));
            }
        }
        let [focused, ignored, hidden] = [&self.focus, &self.ignore, &self.hide].map(|patterns| {
            Vec::from_iter(
                profile.frames.iter().map(|frame| patterns.iter().any(|it| it.matches(frame))),
            )
        });
        let sieve = Sieve { needs_focus: !self.focus.is_empty(), focused, ignored, hidden };
        let (stacks, places) = sieve.sift(&profile.stacks, |frame| frame);
        profile.stacks = stacks;
        profile.lines = profile.lines.map(|lines| sieve.sift(&lines, |(frame, _)| frame).0);
        profile.timeline = profile.timeline.map(|timeline| {
            timeline
                .into_iter()
                .filter_map(|(node, samples)| Some((places[node as usize]?, samples)))
                .collect()
        });
        profile.frames.iter_mut().for_each(|frame| frame.lines.clear());
        profile.recount();
        profile.chosen_by = Some(self.to_string());
        Ok(profile)
    }
}

impl fmt::Display for Focus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<String> = self.flags().map(|(flag, it)| format!("--{flag} {it}")).collect();
        formatter.write_str(&words.join(" "))
    }
}

/// By frame.
struct Sieve {
    needs_focus: bool,
    focused: Vec<bool>,
    ignored: Vec<bool>,
    hidden: Vec<bool>,
}

impl Sieve {
    /// Also says where each stack that is kept went.
    fn sift<S: Copy + Eq + Hash + Default>(
        &self,
        all: &Stacks<S>,
        frame_of: fn(S) -> FrameId,
    ) -> (Stacks<S>, Vec<Option<u32>>) {
        let mut kept = Stacks::default();
        let mut states = vec![(0, !self.needs_focus, false)];
        for node in &all.nodes[1..] {
            let ((parent, is_focused, is_ignored), frame) =
                (states[node.parent as usize], frame_of(node.step) as usize);
            let place = if self.hidden[frame] { parent } else { kept.child(parent, node.step) };
            states.push((
                place,
                is_focused || self.focused[frame],
                is_ignored || self.ignored[frame],
            ));
        }
        let places: Vec<_> = states
            .into_iter()
            .map(|(place, is_focused, is_ignored)| (is_focused && !is_ignored).then_some(place))
            .collect();
        for (node, place) in all.nodes.iter().zip(&places) {
            place.iter().for_each(|&place| kept.add(place, node.samples));
        }
        (kept, places)
    }
}

/// `purpose` is a plural or a command, as in "… need".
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
    Err(Error::input(&profile.origin, problem))
}
