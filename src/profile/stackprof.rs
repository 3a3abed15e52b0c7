//! Reads the keys of a stackprof profile, in any order, from Marshal or JSON.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bytes::{Fault, Parsed};
use super::choice::ReadOptions;
use super::model::{Frame, Lines, NO_NAME, Profile};
use super::raw::{as_count, count};
use super::raw_records::{DEEPEST_STACK, Raw};
use super::stacks::{Counts, FrameId, Stacks};
use super::tokens::{Open, Token, Tokens};
use crate::util::units::{self, counted};

/// Enough gaps between samples to tell their usual length.
const GAPS_READ: usize = 10_000;
/// The longest tick of a Linux kernel, in microseconds. A CPU timer fires at most once a tick.
const LONGEST_TICK: u64 = 10_000;

/// The profile, or those of a list, and whether the input ended early.
pub fn read<'a>(
    tokens: &mut impl Tokens<'a>,
    options: ReadOptions,
) -> Parsed<(Vec<Profile>, bool)> {
    let mut profiles = Vec::new();
    let outcome = match tokens.next()? {
        Token::Map(map) => read_one(tokens, map, options, &mut profiles),
        Token::List(list) => read_list(tokens, list, options, &mut profiles),
        _ => Err(tokens.malformed("expected the Hash that StackProf.results returns")),
    };
    match outcome {
        Err(Fault::Cut) if !profiles.is_empty() => Ok((profiles, true)),
        Ok(()) if profiles.is_empty() => Err(tokens.malformed("the list of profiles is empty")),
        other => other.map(|()| (profiles, false)),
    }
}

fn read_list<'a>(
    tokens: &mut impl Tokens<'a>,
    mut list: Open,
    options: ReadOptions,
    into: &mut Vec<Profile>,
) -> Parsed<()> {
    while tokens.has_more(&mut list)? {
        let Token::Map(map) = tokens.next()? else {
            return Err(tokens.malformed("expected a list of profiles, each a Hash"));
        };
        read_one(tokens, map, options, into)?;
    }
    Ok(())
}

/// Adds one profile to `into`. If the input is cut, what was read is kept, provided it has a frame.
fn read_one<'a>(
    tokens: &mut impl Tokens<'a>,
    map: Open,
    options: ReadOptions,
    into: &mut Vec<Profile>,
) -> Parsed<()> {
    let mut draft = Draft::default();
    draft.raw.records = (options.timeline || options.lines).then(Vec::new);
    let outcome = draft.read_keys(tokens, map, options);
    match outcome {
        Ok(()) if !draft.has_frames => {
            let problem = "this Hash has no `frames`, so it is not a stackprof profile";
            return Err(tokens.malformed(problem));
        }
        Ok(()) => into.push(draft.finish(options)),
        Err(Fault::Cut) if !draft.profile.frames.is_empty() => into.push(draft.finish(options)),
        Err(_) => {}
    }
    outcome
}

/// A profile while its keys are being read.
#[derive(Default)]
struct Draft {
    profile: Profile,
    samples: Option<u64>,
    /// Format 1.1 counts a frame's total once for each time that it is in a stack.
    counts_recursion: bool,
    has_frames: bool,
    ids: Ids,
    /// The frames that `frames` has; others were only named.
    described: FxHashSet<usize>,
    /// Microseconds between the first samples.
    gaps: Vec<u64>,
    raw: Raw,
    has_whole_raw: bool,
    lines: Option<Stacks<(i64, u16)>>,
}

/// Numbers the file's frame ids as they are met, which can be before the frame itself.
#[derive(Default)]
struct Ids {
    numbers: FxHashMap<i64, FrameId>,
    /// Merged profiles have digests for ids. Those stand here as negative numbers.
    digests: FxHashMap<Rc<str>, i64>,
}

impl Ids {
    fn of(&mut self, token: &Token) -> Option<i64> {
        let next = -1 - self.digests.len() as i64;
        match (token.integer(), token) {
            (Some(id @ 0..), _) => Some(id),
            (_, Token::Text(digest)) => {
                Some(*self.digests.entry(Rc::clone(digest)).or_insert(next))
            }
            _ => None,
        }
    }

    fn number(&mut self, id: i64, frames: &mut Vec<Frame>) -> FrameId {
        *self.numbers.entry(id).or_insert_with(|| {
            frames.push(Frame::new(NO_NAME, ""));
            frames.len() as FrameId - 1
        })
    }
}

/// Calls `each` with the key of every pair; it must read the value. nil is an empty map.
fn for_each_pair<'a, T: Tokens<'a>>(
    tokens: &mut T,
    what: &str,
    mut each: impl FnMut(&mut T, Token) -> Parsed<()>,
) -> Parsed<()> {
    match tokens.next()? {
        Token::Nil => Ok(()),
        Token::Map(mut map) => {
            while tokens.has_more(&mut map)? {
                let key = tokens.key()?;
                each(tokens, key)?;
            }
            Ok(())
        }
        _ => Err(tokens.malformed(format!("expected a Hash for {what}"))),
    }
}

impl Draft {
    fn read_keys<'a>(
        &mut self,
        tokens: &mut impl Tokens<'a>,
        mut map: Open,
        options: ReadOptions,
    ) -> Parsed<()> {
        while tokens.has_more(&mut map)? {
            match tokens.key()?.text().unwrap_or_default() {
                "version" => {
                    self.counts_recursion = !matches!(tokens.scalar()?, Token::Float(1.2..))
                }
                "mode" => self.profile.mode = tokens.scalar()?.text().map(str::to_owned),
                "interval" => self.profile.interval = as_count(&tokens.scalar()?),
                "samples" => self.samples = Some(count(tokens, "a number for `samples`")?),
                "gc_samples" => self.profile.gc_samples = as_count(&tokens.scalar()?).unwrap_or(0),
                "missed_samples" => {
                    self.profile.missed_samples = as_count(&tokens.scalar()?).unwrap_or(0)
                }
                "frames" => {
                    self.has_frames = true;
                    for_each_pair(tokens, "`frames`", |tokens, id| self.read_frame(tokens, &id))?;
                }
                "raw" => match tokens.next()? {
                    Token::List(list) => {
                        self.raw.read(tokens, list, &mut |token| self.ids.of(token))?;
                        self.has_whole_raw = true;
                    }
                    Token::Nil => {}
                    _ => return Err(tokens.malformed("expected a list for `raw`")),
                },
                "raw_lines" if options.lines && self.has_whole_raw => match tokens.next()? {
                    Token::List(list) => self.lines = self.raw.read_lines(tokens, list)?,
                    Token::Map(map) => tokens.close(map)?,
                    _ => {}
                },
                "raw_timestamp_deltas" => match tokens.next()? {
                    Token::List(list) => self.read_gaps(tokens, list)?,
                    Token::Map(map) => tokens.close(map)?,
                    _ => {}
                },
                // `heapscope profile` measures it.
                "heapscope_sample_nanos" => {
                    self.profile.sample_nanos = as_count(&tokens.scalar()?).map(|it| it as f64)
                }
                _ => drop(tokens.scalar()?),
            }
        }
        Ok(())
    }

    fn read_gaps<'a>(&mut self, tokens: &mut impl Tokens<'a>, mut list: Open) -> Parsed<()> {
        while self.gaps.len() < GAPS_READ {
            if !tokens.has_more(&mut list)? {
                return Ok(());
            }
            self.gaps.push(as_count(&tokens.scalar()?).unwrap_or(0));
        }
        tokens.close(list)
    }

    /// In cpu mode the kernel's tick can be longer than the interval, and only the gaps tell. They
    /// are of the wall clock, so the shorter ones count, in which the process did not wait.
    fn sample_nanos(&mut self) -> Option<f64> {
        let interval = self.profile.interval?;
        self.gaps.sort_unstable();
        let microseconds = match self.profile.mode.as_deref()? {
            "wall" => interval,
            "cpu" if interval >= LONGEST_TICK => interval,
            "cpu" => self.gaps.get(self.gaps.len() / 4)?.clamp(&interval, &LONGEST_TICK).to_owned(),
            _ => return None,
        };
        Some(1e3 * microseconds as f64)
    }

    fn number<'a>(&mut self, tokens: &mut impl Tokens<'a>, id: &Token) -> Parsed<usize> {
        let id = self.ids.of(id).ok_or_else(|| tokens.malformed("expected a frame id"))?;
        Ok(self.ids.number(id, &mut self.profile.frames) as usize)
    }

    fn read_frame<'a>(&mut self, tokens: &mut impl Tokens<'a>, id: &Token) -> Parsed<()> {
        let index = self.number(tokens, id)?;
        self.described.insert(index);
        for_each_pair(tokens, "a frame", |tokens, key| {
            let frame = &mut self.profile.frames[index];
            match key.text().unwrap_or_default() {
                "name" => frame.name = tokens.scalar()?.text().unwrap_or(NO_NAME).to_owned(),
                "file" => frame.path = tokens.scalar()?.text().unwrap_or_default().to_owned(),
                "line" => frame.line = tokens.scalar()?.integer(),
                "samples" => frame.counts.own = count(tokens, "a number for a frame's `samples`")?,
                "total_samples" => {
                    frame.counts.total = count(tokens, "a number for `total_samples`")?
                }
                "edges" => for_each_pair(tokens, "`edges`", |tokens, callee| {
                    let callee = self.number(tokens, &callee)? as FrameId;
                    let samples = count(tokens, "a number in `edges`")?;
                    self.profile.frames[index].callees.insert(callee, samples);
                    Ok(())
                })?,
                "lines" => for_each_pair(tokens, "`lines`", |tokens, line| {
                    let counts = line_counts(tokens)?;
                    frame.lines.extend(line.integer().map(|line| (line, counts)));
                    Ok(())
                })?,
                _ => drop(tokens.scalar()?),
            }
            Ok(())
        })
    }

    fn finish(mut self, options: ReadOptions) -> Profile {
        self.profile.sample_nanos = self.profile.sample_nanos.or_else(|| self.sample_nanos());
        let Self { mut profile, mut ids, raw, .. } = self;
        let own_samples =
            profile.frames.iter().fold(0, |sum: u64, frame| sum.saturating_add(frame.counts.own));
        let frames = &mut profile.frames;
        profile.stacks = raw.stacks.with_steps(|id| ids.number(id, frames));
        let in_stacks = profile.stacks.totals()[0];
        profile.runs = 1;
        let mut in_use = profile.stacks.nodes[1..].iter().map(|node| node.step as usize);
        profile.lacks_frames = in_use.any(|frame| !self.described.contains(&frame));
        profile.samples = self.samples.unwrap_or(0).max(own_samples).max(in_stacks);
        profile.has_all_stacks =
            in_stacks >= own_samples && (self.has_whole_raw || own_samples == 0);
        profile.timeline = raw.records.filter(|_| options.timeline);
        profile.lines = self.lines.filter(|_| profile.has_all_stacks).map(|read| {
            let mut lines = Lines::default();
            lines.absorb(&read, |(id, line)| {
                let frame = ids.number(id, frames);
                Some((frame, unwrap_line(line, frames[frame as usize].line)))
            });
            lines
        });
        if profile.has_all_stacks {
            profile.recount();
        } else if self.counts_recursion {
            for (id, frame) in (0..).zip(&mut profile.frames) {
                let again = frame.callees.get(&id).copied().unwrap_or(0);
                frame.counts.total = frame.counts.total.saturating_sub(again).min(profile.samples);
            }
            profile.notes.push("this old format counts a method that recurs by way of another more than once in its total".to_owned());
        }
        if raw.truncated_samples > 0 {
            profile.notes.push(format!(
                "{} had over {} frames, of which stackprof keeps only the innermost",
                counted(raw.truncated_samples, "sample"),
                units::count(DEEPEST_STACK - 1)
            ));
        }
        profile
    }
}

/// `[total, self]`, or in format 1.0 a bare self.
fn line_counts<'a>(tokens: &mut impl Tokens<'a>) -> Parsed<Counts> {
    let mut counts = Vec::new();
    match tokens.next()? {
        Token::List(mut list) => {
            while tokens.has_more(&mut list)? {
                let value = count(tokens, "a number in `lines`")?;
                counts.extend((counts.len() < 2).then_some(value));
            }
        }
        token => counts.extend(as_count(&token)),
    }
    let both = counts.first().zip(counts.last()).map(|(&total, &own)| Counts { own, total });
    both.ok_or_else(|| tokens.malformed("expected counts in `lines`"))
}

/// `raw_lines` keeps only the low 16 bits of a line number. The true line is the first with those
/// bits from a little above the method's `start` onwards.
fn unwrap_line(line: u16, start: Option<i64>) -> i64 {
    const SLACK: i64 = 256;
    let lowest = start.unwrap_or(0).saturating_sub(SLACK);
    if line == 0 { 0 } else { lowest.saturating_add(line.wrapping_sub(lowest as u16).into()) }
}
