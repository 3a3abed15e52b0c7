//! Reads what a holder shows apart from its size and its members' ages: whether its memory layout
//! has traces of eviction, whether its owner states a limit or is a known structure, whether only a
//! running request holds it, and whether it can grow without gaining members.

use rustc_hash::FxHashSet;

use super::families::{Family, slots};
use super::holding::{Holding, Member, contents};
use super::newest::NewestDump;
use crate::analysis::leaks::facts::{Contents, Limit, Marks, Structure};
use crate::graph::{Graph, Role};
use crate::heap::ObjectId;
use crate::ruby::known::{self, Known};
use crate::ruby::{Package, caches};
use crate::select::grouping::ranked;

/// The size of a row in Ruby's hash table: the hash, the key and the value.
const HASH_ROW_BYTES: u64 = 24;
/// The table of a Hash with at most this many entries is not read, since its size differs between
/// Ruby versions.
const MOST_SMALL_HASH_ENTRIES: u64 = 32;
/// An Array must be this long for the lack of a spare slot to mean anything. One this long that is
/// appended to is full by chance about once in a thousand times.
const LEAST_EXACT_FIT_LENGTH: u64 = 10_000;
/// How many members are looked at to recognise a known structure, and how many objects inside each.
const SAMPLED_MEMBERS: usize = 9;
/// How many steps above a holder its owner, or its thread, is looked for.
const MOST_STEPS: usize = 64;
/// How many bytes a String or an Array may have beyond its contents and still have no room to
/// spare. They cover the object's slot, a terminator and rounding.
const EXACT_FIT_BYTES: u64 = 64;

/// The marks of the holder's collections that are as long as `longest`.
pub fn of(dump: &NewestDump<'_>, holding: &Holding, longest: ObjectId) -> Marks {
    let most = slots(dump.graph, longest);
    let tied = || holding.holders().iter().copied().filter(|&it| slots(dump.graph, it) == most);
    Marks {
        ties: tied().count() as u64,
        is_shifted: holding.structure == Structure::Array
            && tied().any(|it| dump.heap.kind(it).shared),
        is_exact_fit: holding.structure == Structure::Array
            && most >= LEAST_EXACT_FIT_LENGTH
            && tied()
                .all(|it| (8 * most..=8 * most + EXACT_FIT_BYTES).contains(&dump.heap.bytes(it))),
        rows: tied()
            .filter(|_| holding.structure == Structure::Hash)
            .filter_map(|it| table_rows(dump, it))
            .max(),
    }
}

/// How many rows a Hash's table has, and how many of them are empty. The rows are a power of two,
/// so the Hash's size in bytes gives their number.
fn table_rows(dump: &NewestDump<'_>, hash: ObjectId) -> Option<(u64, u64)> {
    let entries = dump.heap.length(hash).filter(|&entries| entries > MOST_SMALL_HASH_ENTRIES)?;
    let rows = 1 << (dump.heap.bytes(hash) / HASH_ROW_BYTES).checked_ilog2()?;
    Some((rows, u64::checked_sub(rows, entries)?))
}

/// The collections that have exactly the greatest length, if that suggests a cap such as
/// `list.shift if list.size > 100`.
///
/// Two can be equally long by chance, so it takes three, and a twentieth of all. Collections that
/// are fed in turn are all within one entry of the longest, which suggests nothing either.
pub fn at_one_length(
    dump: &NewestDump<'_>,
    holding: &Holding,
    longest: ObjectId,
) -> FxHashSet<ObjectId> {
    let (all, most) = (holding.holders(), slots(dump.graph, longest));
    let shortfall = |&holder: &ObjectId| most - slots(dump.graph, holder);
    let is_ordered = matches!(holding.structure, Structure::Array | Structure::Hash);
    if !is_ordered || all.iter().all(|holder| shortfall(holder) <= 1) {
        return FxHashSet::default();
    }
    let full: FxHashSet<ObjectId> = all.iter().copied().filter(|it| shortfall(it) == 0).collect();
    if full.len() >= 3 && 20 * full.len() >= all.len() { full } else { FxHashSet::default() }
}

/// The limit of the cache whose table is `collection`, as in `@max_size = 100; @data = {}`.
pub fn limit(dump: &NewestDump<'_>, holding: &Holding, collection: ObjectId) -> Option<Limit> {
    let NewestDump { graph, heap, .. } = *dump;
    let owner = graph.path_upwards(collection).take(4).find(|&step| can_be_owner(graph, step))?;
    // A Hash inside another collection of the owner is one of the cache's entries, and not its
    // table.
    let is_table = graph
        .path_upwards(collection)
        .take_while(|&step| step != owner)
        .skip(1)
        .all(|step| heap.length(step).is_none());
    if !is_table || holding.structure != Structure::Hash {
        return None;
    }
    let class = graph.constant_name(owner).unwrap_or_else(|| dump.namer.class(owner));
    let [most, bytes_used] = [&caches::LIMITS[..], &caches::BYTES_USED[..]]
        .map(|names| names.iter().find_map(|name| heap.variables.number(owner, name)));
    match (most.filter(|_| caches::is_named_like_one(class)), bytes_used) {
        (Some(most), Some(used)) if caches::limits_its_bytes(class) => {
            Some(Limit::Bytes { most, used })
        }
        (Some(most), _) => Some(Limit::Entries { most, used: slots(graph, collection) }),
        (None, _) => caches::limits_its_bytes(class).then_some(Limit::Unseen),
    }
}

/// The row of `ruby/known.rs` that describes `holder`, if any does. It is recognised by the name of
/// its owner and by the common classes among its members and their contents.
pub fn known(
    dump: &NewestDump<'_>,
    holder: ObjectId,
    members: &[Member],
) -> Option<&'static Known> {
    let NewestDump { graph, heap, namer, .. } = *dump;
    let name = match graph.path_upwards(holder).take(MOST_STEPS).find(|&it| can_be_owner(graph, it))
    {
        Some(owner) => graph.constant_name(owner).unwrap_or_else(|| namer.class(owner)),
        None => heap.class_of(holder).is_none().then_some(known::THE_VM)?,
    };
    let sample = members.iter().step_by(members.len().div_ceil(SAMPLED_MEMBERS) | 1);
    let with_parts = sample.clone().flat_map(|member| {
        let is_collection = graph.role(member.object) == Role::Collection;
        let parts =
            heap.references(member.object).take(if is_collection { SAMPLED_MEMBERS } else { 0 });
        [member.object].into_iter().chain(parts)
    });
    let classes = ranked(with_parts.map(|object| (namer.class(object), 1)));
    let common = classes.iter().filter(|it| 3 * it.1 >= sample.len() as u64).map(|it| it.0);
    known::recognise(name, &Vec::from_iter(common))
}

/// If `holder` is kept alive only by the stack of a thread that is in a request or job, for how
/// many seconds that has been running. A holder in a named variable, such as
/// `Thread.current[:log]`, outlives the request and gives `None`.
pub fn running_work_seconds(dump: &NewestDump<'_>, holder: ObjectId) -> Option<f64> {
    let variables = &dump.heap.variables;
    let is_thread = |step: &ObjectId| dump.graph.role(*step) == Role::Thread;
    let dominators = std::iter::successors(Some(holder), |&step| dump.retention.dominator(step));
    let unnamed = dominators
        .take(MOST_STEPS)
        .take_while(|step| is_thread(step) || variables.holding(*step).is_empty());
    // The thread's stack may belong to its first fiber, so the parent is tried too.
    let threads = unnamed.filter(is_thread).flat_map(|it| dump.graph.path_upwards(it).take(2));
    let stack = threads.filter_map(|it| variables.stacks.get(&it)).find(|it| it.work.is_some())?;
    (!is_thread(&holder)).then_some(stack.work_ms as f64 / 1e3)
}

/// For how many seconds the oldest running request or job has been running. It is used for a holder
/// that may belong to any of them, such as the query cache.
pub fn longest_work_seconds(dump: &NewestDump<'_>) -> Option<f64> {
    let busy = dump.heap.variables.stacks.values().filter(|it| it.work.is_some());
    busy.map(|it| it.work_ms).max().map(|milliseconds| milliseconds as f64 / 1e3)
}

/// Whether `holder` is a thread whose `members` are mostly on its stack. Only a recording can tell:
/// it saves the names of a thread's variables, and what is on the stack has none.
pub fn is_stack(dump: &NewestDump<'_>, holder: ObjectId, members: &[Member]) -> bool {
    let variables = &dump.heap.variables;
    let named = members.iter().filter(|it| !variables.holding(it.object).is_empty());
    dump.graph.role(holder) == Role::Thread
        && !variables.stacks.is_empty()
        && 4 * named.count() < members.len()
}

/// Whether the holder is the list in which the recorder's agent keeps the program's threads for the
/// dump at the exit.
pub fn is_agents_thread_list(dump: &NewestDump<'_>, holding: &Holding) -> bool {
    let owner = dump.graph.parent(holding.objects[0]);
    owner.is_some_and(|it| dump.namer.class(it) == "HeapscopeAgent::LastThreads")
}

/// Whether the family is big and long enough to be checked by [`contents_in_place`].
pub fn may_grow_in_place(family: &Family<'_>) -> bool {
    family.extent.bytes >= 100_000 && family.longest >= 1_000
}

/// Describes the holder if it may be growing without gaining members: a long String that was
/// appended to, or a long Array or Hash of numbers, symbols or repeats. `members` is how many
/// distinct members it has.
pub fn contents_in_place(
    dump: &NewestDump<'_>,
    holding: &Holding,
    longest: ObjectId,
    members: usize,
) -> Option<Contents> {
    let (heap, family) = (dump.heap, &dump.families.all[holding.family]);
    if !may_grow_in_place(family) || heap.kind(longest).frozen || heap.class_of(longest).is_none() {
        return None;
    }
    let (bytes, length) = (heap.bytes(longest), slots(dump.graph, longest));
    let has_few_members = 4 * (members as u64) < family.extent.slots;
    let may_be_growing = match holding.structure {
        // Many Strings of middling length are another holder's entries. A few long ones are logs.
        Structure::Text => {
            has_spare_room(bytes, length) && 16 * bytes >= family.extent.bytes && length >= 25_000
        }
        Structure::Array => has_spare_room(bytes, 8 * length) && has_few_members,
        Structure::Hash => has_few_members && contents(dump.graph, longest).len() as u64 <= length,
        _ => false,
    };
    may_be_growing.then(|| Contents {
        bytes: family.extent.bytes,
        born: heap.generation(longest),
        is_applications: heap.site(longest).is_some_and(|site| site.file.package == Package::App),
    })
}

/// Whether an object of `bytes` has more room than its contents need. One that was appended to has,
/// and one that was made at its size has not.
fn has_spare_room(bytes: u64, content_bytes: u64) -> bool {
    bytes > content_bytes + EXACT_FIT_BYTES
}

/// Whether the object can be named as the owner of a collection: it is no collection itself, and
/// Ruby code can see it.
fn can_be_owner(graph: &Graph, object: ObjectId) -> bool {
    graph.role(object) != Role::Collection && !graph.role(object).is_plumbing()
}
