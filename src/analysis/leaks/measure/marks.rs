//! What a holder's own structure shows: traces of eviction, a stated limit, room to grow in place.

use rustc_hash::FxHashSet;

use super::families::{Family, slots};
use super::holding::{Holding, Member, contents};
use super::scene::Scene;
use crate::analysis::leaks::facts::{Contents, Limit, Marks, Structure};
use crate::graph::Role;
use crate::heap::ObjectId;
use crate::ruby::known::{self, Known};
use crate::ruby::{Package, caches};
use crate::select::grouping::ranked;

/// A row of Ruby's hash table: hash, key and value.
const HASH_ROW_BYTES: u64 = 24;
/// Smaller tables have sizes that differ between versions.
const SMALLEST_TELLING_HASH: u64 = 32;
/// One this long that is appended to is full by chance about once in a thousand times.
const SMALLEST_TELLING_ARRAY: u64 = 10_000;
/// So many members of a holder are looked at to recognise it, and so many objects of each.
const SAMPLED_MEMBERS: usize = 9;
/// A holder's owner, or its thread, is looked for this far up.
const MOST_STEPS: usize = 64;
/// A slot, a terminator and rounding.
const EXACT_FIT_BYTES: u64 = 64;

pub fn of(scene: &Scene<'_>, holding: &Holding, longest: ObjectId) -> Marks {
    let most = slots(scene.graph, longest);
    let tied = || holding.holders().iter().copied().filter(|&it| slots(scene.graph, it) == most);
    Marks {
        ties: tied().count() as u64,
        is_shifted: holding.structure == Structure::Array
            && tied().any(|it| scene.heap.kind(it).shared),
        is_exact_fit: holding.structure == Structure::Array
            && most >= SMALLEST_TELLING_ARRAY
            && tied()
                .all(|it| (8 * most..=8 * most + EXACT_FIT_BYTES).contains(&scene.heap.bytes(it))),
        rows: tied()
            .filter(|_| holding.structure == Structure::Hash)
            .filter_map(|it| table_rows(scene, it))
            .max(),
    }
}

fn table_rows(scene: &Scene<'_>, hash: ObjectId) -> Option<(u64, u64)> {
    let entries = scene.heap.length(hash).filter(|&entries| entries > SMALLEST_TELLING_HASH)?;
    let rows = 1 << (scene.heap.bytes(hash) / HASH_ROW_BYTES).checked_ilog2()?;
    Some((rows, u64::checked_sub(rows, entries)?))
}

/// The collections that have exactly the greatest length, which suggests a limit. Two can do so by
/// chance, and collections that are fed in turn are all within one of it, so those do not count.
pub fn at_one_length(
    scene: &Scene<'_>,
    holding: &Holding,
    longest: ObjectId,
) -> FxHashSet<ObjectId> {
    let (all, most) = (holding.holders(), slots(scene.graph, longest));
    let shortfall = |&holder: &ObjectId| most - slots(scene.graph, holder);
    let is_ordered = matches!(holding.structure, Structure::Array | Structure::Hash);
    if !is_ordered || all.iter().all(|holder| shortfall(holder) <= 1) {
        return FxHashSet::default();
    }
    let full: FxHashSet<ObjectId> = all.iter().copied().filter(|it| shortfall(it) == 0).collect();
    if full.len() >= 3 && 20 * full.len() >= all.len() { full } else { FxHashSet::default() }
}

/// The limit of the cache object whose table `collection` is.
pub fn limit(scene: &Scene<'_>, holding: &Holding, collection: ObjectId) -> Option<Limit> {
    let Scene { graph, heap, .. } = *scene;
    let owner = graph
        .path_upwards(collection)
        .take(4)
        .find(|&step| graph.role(step) != Role::Collection && !graph.role(step).is_plumbing())?;
    let is_table = graph
        .path_upwards(collection)
        .take_while(|&step| step != owner)
        .skip(1)
        .all(|step| heap.length(step).is_none());
    if !is_table || holding.structure != Structure::Hash {
        return None;
    }
    let class = graph.constant_name(owner).unwrap_or_else(|| scene.namer.class(owner));
    let number = |names: &[&str]| names.iter().find_map(|name| heap.variables.number(owner, name));
    let (most, bytes_used) = (number(&caches::LIMITS), number(&caches::BYTES_USED));
    match (most.filter(|_| caches::is_named_like_one(class)), bytes_used) {
        (Some(most), Some(used)) if caches::limits_its_bytes(class) => {
            Some(Limit::Bytes { most, used })
        }
        (Some(most), _) => Some(Limit::Entries { most, used: slots(graph, collection) }),
        (None, _) => caches::limits_its_bytes(class).then_some(Limit::Unseen),
    }
}

/// The row for a structure of Ruby's or of a framework, if `holder` is one.
pub fn known(scene: &Scene<'_>, holder: ObjectId, members: &[Member]) -> Option<&'static Known> {
    let Scene { graph, heap, namer, .. } = *scene;
    let is_owner =
        |&step: &ObjectId| graph.role(step) != Role::Collection && !graph.role(step).is_plumbing();
    let name = match graph.path_upwards(holder).take(MOST_STEPS).find(is_owner) {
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

/// For how many seconds the request or job has been running whose thread alone holds `holder`, and
/// not in one of that thread's own variables.
pub fn running_work_seconds(scene: &Scene<'_>, holder: ObjectId) -> Option<f64> {
    let variables = &scene.heap.variables;
    let is_thread = |step: &ObjectId| scene.graph.role(*step) == Role::Thread;
    let dominators = std::iter::successors(Some(holder), |&step| scene.retention.dominator(step));
    let unnamed = dominators
        .take(MOST_STEPS)
        .take_while(|step| is_thread(step) || variables.holding(*step).is_empty());
    // A thread's stack can be in its first fiber.
    let threads = unnamed.filter(is_thread).flat_map(|it| scene.graph.path_upwards(it).take(2));
    let stack = threads.filter_map(|it| variables.stacks.get(&it)).find(|it| it.work.is_some())?;
    (!is_thread(&holder)).then_some(stack.work_ms as f64 / 1e3)
}

/// The same of the request or job that has been running longest, for a holder that may be any one's.
pub fn longest_work_seconds(scene: &Scene<'_>) -> Option<f64> {
    let busy = scene.heap.variables.stacks.values().filter(|it| it.work.is_some());
    busy.map(|it| it.work_ms).max().map(|milliseconds| milliseconds as f64 / 1e3)
}

/// Whether `holder` is a thread whose `members` are mostly on its stack. A recording tells that by
/// their having no names.
pub fn is_stack(scene: &Scene<'_>, holder: ObjectId, members: &[Member]) -> bool {
    let variables = &scene.heap.variables;
    let named = members.iter().filter(|it| !variables.holding(it.object).is_empty());
    scene.graph.role(holder) == Role::Thread
        && !variables.stacks.is_empty()
        && 4 * named.count() < members.len()
}

/// Whether it is the list in which the agent keeps the program's threads for the dump at its exit.
pub fn is_agents_list(scene: &Scene<'_>, holding: &Holding) -> bool {
    let owner = scene.graph.parent(holding.objects[0]);
    owner.is_some_and(|it| scene.namer.class(it) == "HeapscopeAgent::LastThreads")
}

pub fn may_grow_in_place(family: &Family<'_>) -> bool {
    family.extent.bytes >= 100_000 && family.longest >= 1_000
}

/// `Some` for a long String that was appended to, or a long collection of few distinct `members`.
pub fn contents_in_place(
    scene: &Scene<'_>,
    holding: &Holding,
    longest: ObjectId,
    members: usize,
) -> Option<Contents> {
    let (heap, family) = (scene.heap, &scene.families.all[holding.family]);
    if !may_grow_in_place(family) || heap.kind(longest).frozen || heap.class_of(longest).is_none() {
        return None;
    }
    let (bytes, length) = (heap.bytes(longest), slots(scene.graph, longest));
    // What was appended to has room to spare; what was made at its size has none.
    let has_room = |bytes_per_slot: u64| bytes > bytes_per_slot * length + EXACT_FIT_BYTES;
    let is_bare = 4 * (members as u64) < family.extent.slots;
    let is_fit = match holding.structure {
        // Many middling strings are somebody's entries; a few long ones are logs.
        Structure::Text => has_room(1) && 16 * bytes >= family.extent.bytes && length >= 25_000,
        Structure::Array => has_room(8) && is_bare,
        Structure::Hash => is_bare && contents(scene.graph, longest).len() as u64 <= length,
        _ => false,
    };
    is_fit.then(|| Contents {
        bytes: family.extent.bytes,
        born: heap.generation(longest),
        is_applications: heap.site(longest).is_some_and(|site| site.file.package == Package::App),
    })
}
