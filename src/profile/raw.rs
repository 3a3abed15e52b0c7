//! Reads stackprof's `raw` and `raw_lines`. Each is one flat list of records `depth, id … id, count`.
//! `repeats` makes the ids quick to read, and `stretches` shares a large `raw` among all threads.

use super::bytes::Parsed;
use super::raw_records::{DEEPEST_STACK, ID_BYTES, MAX_COUNT, Raw, Record};
use super::repeats::Repeats;
use super::stacks::Stacks;
use super::stretches;
use super::tokens::{Open, Token, Tokens};

/// Other threads join in once this part of a stretch has been read without an end.
const LONG_RAW_SHARE: u64 = 16;

impl Raw {
    pub fn read<'a, T: Tokens<'a>>(
        &mut self,
        tokens: &mut T,
        mut list: Open,
        id_of: &mut impl FnMut(&Token) -> Option<i64>,
    ) -> Parsed<()> {
        let (mut repeats, mut file) = (Repeats::default(), tokens.bytes().file().cloned());
        let start = tokens.bytes().offset();
        while tokens.has_more(&mut list)? {
            let depth = count(tokens, "a stack's depth in `raw`")?;
            let most = depth.min(T::room(&list)).min(DEEPEST_STACK) as usize;
            let ahead = tokens.bytes().ahead(most * ID_BYTES)?;
            let (mut stack, plain_ids) = repeats.read::<T>(&mut self.stacks, ahead, most);
            tokens.advance(&mut list, plain_ids);
            for _ in plain_ids.elements..depth {
                expect_more(tokens, &mut list)?;
                let id = id_of(&tokens.scalar()?)
                    .ok_or_else(|| tokens.malformed("expected a frame id in `raw`"))?;
                stack = self.stacks.child(stack, id);
            }
            expect_more(tokens, &mut list)?;
            self.add(Record {
                stack,
                depth,
                samples: count(tokens, "a count of samples in `raw`")?,
            });
            // A file can have thousands of short profiles, and those are not worth the other threads' while.
            let offset = tokens.bytes().offset();
            if let Some(file) =
                file.take_if(|it| offset - start > it.stretch_bytes / LONG_RAW_SHARE)
            {
                let passed = stretches::read::<T>(self, &file, offset, T::room(&list));
                tokens.advance(&mut list, passed);
            }
        }
        Ok(())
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

pub fn count<'a>(tokens: &mut impl Tokens<'a>, what: &str) -> Parsed<u64> {
    let token = tokens.scalar()?;
    as_count(&token).ok_or_else(|| tokens.malformed(format!("expected {what}")))
}

pub fn as_count(token: &Token) -> Option<u64> {
    token.integer().filter(|value| (0..MAX_COUNT).contains(value)).map(|value| value as u64)
}
