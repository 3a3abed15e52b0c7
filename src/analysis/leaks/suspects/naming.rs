//! Names a holder: a title that a programmer recognises, and a fingerprint by which a configuration
//! can accept the leak.

use rustc_hash::FxHashMap;

use super::judged_holder::JudgedHolder;
use super::payload::{SiteShare, stable_choice};
use crate::analysis::leaks::facts::Structure;
use crate::analysis::leaks::measure::families::MAX_CHAIN_PERIOD;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::analysis::leaks::rules::finding::Finding;
use crate::dump::RecordType;
use crate::graph::{Graph, Role};
use crate::heap::{ObjectId, Site, read_ahead};
use crate::select::grouping::ranked;
use crate::select::holder::Holder;
use crate::select::naming::root_label;
use crate::util::stable_hash;

/// Chooses the object that stands for a holder, and returns it with its description and the
/// holder's title.
///
/// It is an object that Ruby code can name: a Set and not the Hash inside it, or the owner of a
/// linked list and not one of its nodes.
pub fn name_holder(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> (ObjectId, Holder, String) {
    let first = judged.holders[0];
    let is_chain = judged.holding.structure == Structure::Chain;
    let object = if is_chain { owner_of_chain(dump, first) } else { first };
    let nameable = dump.graph.path_upwards(object).take(16).find(|&it| is_nameable(dump.graph, it));
    let object = nameable.unwrap_or(object);
    let holder = Holder::through(dump.namer, owner_beside_stack(dump, judged, object), object);
    let title = title(dump, judged, &holder);
    (object, holder, title)
}

/// The object that holds the topmost link of the chain that `link` is in, or that link if a root
/// holds it.
fn owner_of_chain(dump: &NewestDump<'_>, link: ObjectId) -> ObjectId {
    let class = dump.namer.class(link);
    let (mut owner, mut since_link) = (link, 0);
    for step in dump.graph.path_upwards(link) {
        since_link = if dump.namer.class(step) == class { 0 } else { since_link + 1 };
        if since_link <= 1 {
            owner = step;
        } else if since_link > MAX_CHAIN_PERIOD {
            break;
        }
    }
    owner
}

/// Whether Ruby code can see the object, and it is not just the storage inside a collection such as
/// a Set or a Queue.
fn is_nameable(graph: &Graph, object: ObjectId) -> bool {
    let is_hidden = graph.role(object).is_plumbing() || graph.heap.class_of(object).is_none();
    let is_wrapped = graph.role(object) == Role::Collection
        && graph.parent(object).is_some_and(|above| {
            graph.role(above) == Role::Collection
                && !matches!(graph.heap.record_type(above), RecordType::Array | RecordType::Hash)
        });
    !is_hidden && !is_wrapped
}

/// A title such as `Hash in Pricing`, `chain of Revision in Document` or `methods of Report`.
fn title(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>, holder: &Holder) -> String {
    // A chain or a root has one of its members here.
    let member = dump.namer.class(judged.holders[0]);
    let root = dump.families.all[judged.holding.family].root.unwrap_or_default();
    match judged.holding.structure {
        Structure::Root if root == "finalizers" => "finalizers".to_owned(),
        Structure::Root if root == "end_proc" => "at_exit blocks".to_owned(),
        Structure::Root => format!("{member} objects held by {}", root_label(root)),
        Structure::Chain if holder.object.class == member => format!("chain of {}", holder.title),
        Structure::Chain if holder.object.role == Role::Instance => {
            format!("chain of {member} in {}", holder.object.class)
        }
        Structure::Chain => format!("chain of {member} in {}", holder.title),
        Structure::Table if !judged.members.is_empty() => {
            match (commonest_class(dump, &judged.members), holder.object.class.as_str()) {
                (Some("IMEMO ment"), _) => format!("methods of {}", holder.title),
                (Some("IMEMO callcache" | "IMEMO callinfo"), _) => {
                    format!("call caches of {}", holder.title)
                }
                (Some(class), "Ractor") => format!("{class} objects held by the VM"),
                (class, _) => format!("{} objects in {}", class.unwrap_or_default(), holder.title),
            }
        }
        _ => holder.title.clone(),
    }
}

/// Another object that refers to `object`, if its usual path runs through a thread's stack.
///
/// A method that is running has the holder on its stack, which can be the shortest path to it. The
/// object that has it in a variable tells a programmer more. Finding that object takes a search of
/// the heap, so it is not done for bounded holders.
fn owner_beside_stack(
    dump: &NewestDump<'_>,
    judged: &JudgedHolder<'_>,
    object: ObjectId,
) -> Option<ObjectId> {
    let graph = dump.graph;
    let parent = graph.parent(object).filter(|&it| graph.role(it) == Role::Thread)?;
    if matches!(judged.finding, Finding::Bounded(_))
        || graph.variable(Some(parent), object).is_some()
    {
        return None;
    }
    let owners = graph.referrers(object).into_iter().filter(|&other| {
        matches!(graph.role(other), Role::Instance | Role::Module | Role::Fields | Role::Collection)
            && graph.is_live(other)
            && graph.path_upwards(other).all(|step| step != object)
    });
    owners.min_by_key(|&it| graph.role(it) == Role::Collection)
}

/// A class that is common among `members`, chosen by [`stable_choice`] so that it is the same in
/// the next run.
fn commonest_class<'a>(dump: &NewestDump<'a>, members: &[ObjectId]) -> Option<&'a str> {
    let sample = members.iter().step_by(members.len().div_ceil(10_000).max(1));
    let mut counts: FxHashMap<usize, u64> = FxHashMap::default();
    for &member in read_ahead(sample, |&it| dump.heap.touch(it)) {
        *counts.entry(dump.namer.class_group(member)).or_default() += 1;
    }
    let groups = &dump.namer.classes.groups;
    stable_choice(&ranked(
        counts.into_iter().map(|(group, count)| (groups[group].name.as_str(), count)),
    ))
}

/// The fingerprint to show, and the others by which a configuration may have accepted the same
/// leak. `first` is the suspect's first site.
///
/// The others allow for what can differ between two runs: whether the holder was found through a
/// stack, which method Ruby 4.0 or an earlier version names for an allocation, and whether the
/// holder's variable is known.
pub fn fingerprints(
    dump: &NewestDump<'_>,
    judged: &JudgedHolder<'_>,
    (object, holder): (ObjectId, &Holder),
    first: Option<&SiteShare>,
) -> (String, Vec<String>) {
    let mut methods = vec![first.and_then(|first| first.method_before_ruby_4.as_deref())];
    if let Some(first) = first.filter(|_| dump.heap.ruby.at_least() >= (4, 0)) {
        methods.extend([first.method.as_deref(), Some("new")]);
    }
    let (site, mut all) = (first.map(|first| &first.site), Vec::new());
    let member_class = commonest_class(dump, &judged.members);
    for holder in [holder, &Holder::of(dump.namer, object)] {
        all.extend(
            methods.iter().map(|&it| fingerprint(dump, member_class, (object, holder), (site, it))),
        );
    }
    // Without sites, only the names of their variables tell two Arrays of Strings in one class
    // apart.
    if let Some(variable) = holder.variable.as_ref().filter(|_| !dump.heap.catalog.is_traced()) {
        let with_name = |it: &String| stable_hash::hex(format!("{it}\n{variable}").as_bytes());
        all = all.iter().map(with_name).chain(all.iter().cloned()).collect();
    }
    (all.remove(0), all)
}

/// Hashes the names that identify a leak. It has no line numbers, addresses or gem versions, so it
/// survives edits and upgrades.
///
/// Users keep fingerprints in their configuration, so the ingredients and their spelling must not
/// change. The holder's `owner` is not among them, because either of two equally good paths may
/// supply it.
fn fingerprint(
    dump: &NewestDump<'_>,
    member_class: Option<&str>,
    (object, holder): (ObjectId, &Holder),
    (first, method): (Option<&Site>, Option<&str>),
) -> String {
    let file = |site: &Site| site.file.without_version();
    let module = std::iter::successors(Some(object), |&step| dump.retention.dominator(step))
        .find_map(|step| dump.graph.constant_name(step));
    let parts = [
        // The module that retains the holder is added only if it is not the holder's place already.
        // So a class's own collection is known by the class, and one in an instance by both.
        module.filter(|&module| module != "Object" && module != holder.place).map(str::to_owned),
        Some(holder.place.clone()),
        Some(holder.object.class.clone()),
        holder.object.site.as_ref().map(file),
        first.map(file),
        method.map(|it| it.replace(|c: char| c.is_ascii_digit(), "")),
        member_class.map(str::to_owned),
    ];
    stable_hash::hex(parts.map(Option::unwrap_or_default).join("\n").as_bytes())
}
