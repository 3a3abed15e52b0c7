//! Has all threads read the `raw` of a profile that is a plain file.
//!
//! Nothing marks where a record of `raw` starts. So each thread guesses a start in its stretch of the
//! file, and reads from there up to the guess of the next stretch, into a tree of its own. A stretch
//! counts only if the one before it counted and ended exactly at its start, which proves the guess.
//! From the first that does not, `raw` is read on by one thread, so the result is always the same.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::bytes::{Bytes, WINDOW_BYTES};
use super::raw_records::{DEEPEST_STACK, ID_BYTES, MAX_COUNT, Raw, Record};
use super::repeats::Repeats;
use super::stacks::{Node, NodeId, Stacks};
use super::tokens::{Passed, Tokens};
use crate::input::PlainFile;

/// A guess is the end of so many records that can be read in a row. A wrong start seldom gives that
/// many, and where it does, it has mostly fallen into step with the true records on the way.
const RECORDS_OF_A_GUESS: usize = 3;

/// A thread starts its tree again once it has a node for every so many bytes of a stretch, which is
/// about half a million nodes. Otherwise each thread could end with a copy of the whole tree.
const STRETCH_BYTES_PER_NODE: u64 = 8;

/// What one thread has read from one stretch.
struct Stretch {
    thread: usize,
    /// In the file.
    start: u64,
    passed: Passed,
    /// How many nodes the thread's tree had before, and the nodes that it added.
    known_nodes: usize,
    nodes: Vec<Node<i64>>,
    records: Vec<Record>,
    /// Whether it met something that is no record of plain integers, as at the end of `raw`.
    is_broken_off: bool,
}

/// Puts stretches together in the order of the file, as they become ready.
struct Assembly<'a> {
    raw: &'a mut Raw,
    /// Where the first stretch starts.
    start: u64,
    /// How many more elements the list can have.
    room: u64,
    passed: Passed,
    next_number: u64,
    /// Those that were finished before their turn. `None` is one in which no record was found.
    early: BTreeMap<u64, Option<Stretch>>,
    /// For each thread, the node in `raw` of each node of its own tree.
    places: Vec<Vec<NodeId>>,
}

/// Adds the records from `start` on to `raw`, for as far as they are plain integers and their
/// starts can be found. They will not have more than `room` elements.
pub fn read<'a, T: Tokens<'a>>(raw: &mut Raw, file: &PlainFile, start: u64, room: u64) -> Passed {
    let (threads, stretches) =
        (rayon::current_num_threads(), (file.len() - start).div_ceil(file.stretch_bytes));
    if threads == 1 || stretches < 2 {
        return Passed::default();
    }
    let nominal_start = |number: u64| start + number * file.stretch_bytes;
    let start_of = |number: u64, bytes: &mut Bytes<'_>| match number {
        0 => Some(start),
        _ => guess_start::<T>(bytes, nominal_start(number)),
    };
    let assembly = Mutex::new(Assembly {
        raw,
        start,
        room,
        passed: Passed::default(),
        next_number: 0,
        early: BTreeMap::new(),
        places: vec![vec![<Stacks>::EMPTY]; threads],
    });
    let (next, has_ended) = (AtomicU64::new(0), AtomicBool::new(false));
    (0..threads).into_par_iter().with_max_len(1).for_each(|thread| {
        let mut reader = Reader { thread, stacks: Stacks::default(), repeats: Repeats::default() };
        let mut bytes = Bytes::of_file(file);
        while !has_ended.load(Relaxed) {
            if reader.stacks.nodes.len() as u64 > file.stretch_bytes / STRETCH_BYTES_PER_NODE {
                (reader.stacks, reader.repeats) = Default::default();
            }
            let number = next.fetch_add(1, Relaxed);
            let stretch = start_of(number, &mut bytes).map(|from| {
                let to = start_of(number + 1, &mut bytes).unwrap_or(nominal_start(number + 1));
                reader.read::<T>(&mut bytes, from, to)
            });
            let is_last = stretch.as_ref().is_none_or(|it| it.is_broken_off);
            let mut assembly = assembly.lock().unwrap_or_else(PoisonError::into_inner);
            assembly.early.insert(number, stretch);
            has_ended.fetch_or(!assembly.add_ready() || is_last, Relaxed);
        }
    });
    assembly.into_inner().unwrap_or_else(PoisonError::into_inner).passed
}

fn guess_start<'a, T: Tokens<'a>>(bytes: &mut Bytes<'_>, from: u64) -> Option<u64> {
    bytes.jump_to(from);
    let window = bytes.ahead(WINDOW_BYTES).ok()?;
    let longest_record = (DEEPEST_STACK as usize + 2) * ID_BYTES;
    let end = (0..window.len().min(longest_record)).find_map(|start| {
        (0..RECORDS_OF_A_GUESS).try_fold(start, |start, _| end_of_record::<T>(window, start))
    })?;
    Some(from + end as u64)
}

fn end_of_record<'a, T: Tokens<'a>>(bytes: &[u8], start: usize) -> Option<usize> {
    let (depth, length, _) = T::quick_integer(&bytes[start..])?;
    (1..=DEEPEST_STACK as i64).contains(&depth).then_some(())?;
    // The ids, and then the count.
    (0..=depth).try_fold(start + length, |end, _| Some(end + T::quick_integer(&bytes[end..])?.1))
}

/// One thread's tree, which it keeps from stretch to stretch.
struct Reader {
    thread: usize,
    stacks: Stacks<i64>,
    repeats: Repeats,
}

impl Reader {
    /// Stops at `end`, or before the first record that is not plain integers.
    fn read<'a, T: Tokens<'a>>(&mut self, bytes: &mut Bytes<'_>, start: u64, end: u64) -> Stretch {
        bytes.jump_to(start);
        let known_nodes = self.stacks.nodes.len();
        let (mut passed, mut records, mut used_nodes) =
            (Passed::default(), Vec::new(), known_nodes);
        while start + passed.bytes < end
            && let Some((record, more)) = self.plain_record::<T>(bytes)
        {
            records.push(record);
            passed += more;
            used_nodes = self.stacks.nodes.len();
        }
        let nodes = self.stacks.nodes[known_nodes..used_nodes].to_vec();
        let is_broken_off = start + passed.bytes < end;
        Stretch { thread: self.thread, start, passed, known_nodes, nodes, records, is_broken_off }
    }

    #[inline(always)]
    fn plain_record<'a, T: Tokens<'a>>(
        &mut self,
        bytes: &mut Bytes<'_>,
    ) -> Option<(Record, Passed)> {
        let (depth, depth_bytes, is_object) = T::quick_integer(bytes.ahead(ID_BYTES).ok()?)?;
        let depth = u64::try_from(depth).ok().filter(|&it| it <= DEEPEST_STACK && !is_object)?;
        bytes.advance(depth_bytes);
        let ahead = bytes.ahead((depth as usize + 1) * ID_BYTES).ok()?;
        let (stack, ids) = self.repeats.read::<T>(&mut self.stacks, ahead, depth as usize);
        let (samples, count_bytes, is_object) = T::quick_integer(&ahead[ids.bytes as usize..])?;
        (ids.elements == depth && (0..MAX_COUNT).contains(&samples)).then_some(())?;
        bytes.advance(ids.bytes as usize + count_bytes);
        let passed = Passed {
            bytes: ids.bytes + (depth_bytes + count_bytes) as u64,
            elements: depth + 2,
            objects: ids.objects + u64::from(is_object),
        };
        Some((Record { stack, depth, samples: samples as u64 }, passed))
    }
}

impl Assembly<'_> {
    /// Says whether later stretches can still count.
    fn add_ready(&mut self) -> bool {
        while let Some(stretch) = self.early.remove(&self.next_number) {
            let follows = |it: &Stretch| {
                it.start == self.start + self.passed.bytes
                    && self.passed.elements + it.passed.elements <= self.room
            };
            let Some(stretch) = stretch.filter(follows) else { return false };
            self.next_number += 1;
            self.add(stretch);
        }
        true
    }

    /// Nodes are added in the order in which the file first has them, as one thread would add them.
    fn add(&mut self, stretch: Stretch) {
        let places = &mut self.places[stretch.thread];
        places.truncate(stretch.known_nodes);
        for node in stretch.nodes {
            places.push(self.raw.stacks.child(places[node.parent as usize], node.step));
        }
        for record in stretch.records {
            self.raw.add(Record { stack: places[record.stack as usize], ..record });
        }
        self.passed += stretch.passed;
    }
}
