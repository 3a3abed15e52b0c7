//! Reads stackprof's `raw` and `raw_lines`. Each is one flat list of records `depth, id … id, count`,
//! and a record usually begins with the same ids as the one before it.

use super::bytes::Parsed;
use super::stacks::{NodeId, Stacks};
use super::tokens::{Open, Token, Tokens};

/// stackprof keeps this many innermost frames.
pub const DEEPEST_STACK: u64 = 2_048;
/// Room for one id with the indentation of pretty-printed JSON.
const ID_BYTES: usize = 40;

#[derive(Default)]
pub struct Raw {
    /// Steps are the file's own frame ids.
    pub stacks: Stacks<i64>,
    /// Each record's stack and count, if they are to be kept.
    pub records: Option<Vec<(NodeId, u64)>>,
    /// Samples whose outer frames stackprof dropped.
    pub truncated_samples: u64,
    /// The bytes of the previous record's ids.
    previous: Vec<u8>,
    /// One for each id in `previous`.
    marks: Vec<Mark>,
}

/// The state after one id: where it ends in `previous`, the stack up to it, and how many Marshal
/// objects the ids so far were.
#[derive(Clone, Copy, Default)]
struct Mark {
    end: usize,
    node: NodeId,
    objects: u64,
}

impl Raw {
    pub fn read<'a, T: Tokens<'a>>(
        &mut self,
        tokens: &mut T,
        mut list: Open,
        id_of: &mut impl FnMut(&Token) -> Option<i64>,
    ) -> Parsed<()> {
        while tokens.has_more(&mut list)? {
            let depth = count(tokens, "a stack's depth in `raw`")?;
            let mut node = self.quick_ids(tokens, &mut list, depth)?;
            for _ in self.marks.len() as u64..depth {
                expect_more(tokens, &mut list)?;
                let id = id_of(&tokens.scalar()?)
                    .ok_or_else(|| tokens.malformed("expected a frame id in `raw`"))?;
                node = self.stacks.child(node, id);
            }
            expect_more(tokens, &mut list)?;
            let samples = count(tokens, "a count of samples in `raw`")?;
            self.stacks.add(node, samples);
            if depth == DEEPEST_STACK {
                self.truncated_samples = self.truncated_samples.saturating_add(samples);
            }
            self.records.iter_mut().for_each(|records| records.push((node, samples)));
        }
        Ok(())
    }

    /// Reads as many of the ids as are plain integers, leaving a mark for each. Those that the
    /// record before began with are only compared, not parsed or looked up.
    #[inline]
    fn quick_ids<'a, T: Tokens<'a>>(
        &mut self,
        tokens: &mut T,
        list: &mut Open,
        depth: u64,
    ) -> Parsed<NodeId> {
        let depth = depth.min(T::room(list)).min(DEEPEST_STACK) as usize;
        let ahead = tokens.bytes().ahead(depth * ID_BYTES)?;
        let common = common_prefix(ahead, &self.previous);
        // One byte more must agree, or `12` could be the beginning of `123`.
        self.marks.truncate(self.marks.partition_point(|mark| mark.end < common).min(depth));
        let mut mark = self.marks.last().copied().unwrap_or_default();
        self.previous.truncate(mark.end);
        while self.marks.len() < depth
            && let Some((id, length, is_object)) = T::quick_integer(&ahead[mark.end..])
        {
            let node = self.stacks.child(mark.node, id);
            mark =
                Mark { end: mark.end + length, node, objects: mark.objects + u64::from(is_object) };
            self.marks.push(mark);
        }
        self.previous.extend_from_slice(&ahead[self.previous.len()..mark.end]);
        tokens.advance(list, mark.end, self.marks.len() as u64, mark.objects);
        Ok(mark.node)
    }

    /// Pairs `raw_lines` with the kept records. `None` if the two do not line up.
    pub fn read_lines<'a, T: Tokens<'a>>(
        &self,
        tokens: &mut T,
        mut list: Open,
    ) -> Parsed<Option<Stacks<(i64, u16)>>> {
        let mut lines = Stacks::default();
        for &(stack, samples) in self.records.iter().flatten() {
            let ids = self.stacks.steps(stack);
            let mut node = 0;
            for place in 0..ids.len() + 2 {
                if !tokens.has_more(&mut list)? {
                    return Ok(None);
                }
                match (place, tokens.scalar()?.integer()) {
                    (0, Some(depth)) if depth as usize == ids.len() => {}
                    (1.., Some(_)) if place > ids.len() => lines.add(node, samples),
                    (1.., Some(line)) => node = lines.child(node, (ids[place - 1], line as u16)),
                    _ => return tokens.close(list).map(|()| None),
                }
            }
        }
        tokens.close(list).map(|()| Some(lines))
    }
}

fn expect_more<'a>(tokens: &mut impl Tokens<'a>, list: &mut Open) -> Parsed<()> {
    tokens
        .has_more(list)?
        .then_some(())
        .ok_or_else(|| tokens.malformed("`raw` ends in the middle of a stack"))
}

/// Far more than any profile has, and few enough to add up without overflow.
const MAX_COUNT: i64 = 1 << 48;

pub fn count<'a>(tokens: &mut impl Tokens<'a>, what: &str) -> Parsed<u64> {
    let token = tokens.scalar()?;
    as_count(&token).ok_or_else(|| tokens.malformed(format!("expected {what}")))
}

pub fn as_count(token: &Token) -> Option<u64> {
    token.integer().filter(|value| (0..MAX_COUNT).contains(value)).map(|value| value as u64)
}

#[inline]
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let whole = 32 * blocks.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
