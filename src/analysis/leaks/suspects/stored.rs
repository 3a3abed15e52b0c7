//! What a programmer would say is being kept: the records, and not their Hashes and Strings.

use super::case::Case;
use crate::analysis::leaks::measure::scene::Scene;
use crate::graph::Role;
use crate::heap::{ObjectId, Stack};
use crate::select::grouping::ranked;

const SAMPLE: usize = 51;
const MOST_PARTS: usize = 16;
/// How many collections deep a record can be wrapped.
const MOST_LEVELS: usize = 3;
const PLAIN_CLASSES: [&str; 7] = ["Array", "Hash", "String", "Symbol", "Float", "Time", "Rational"];

#[derive(Clone, Debug)]
pub struct Stored {
    pub class: String,
    /// Whether the members are that, as opposed to keys or collections that go with it.
    pub is_member: bool,
}

impl Stored {
    /// Whether it is one of Ruby's own classes for data, which own no memory that Ruby does not know of.
    pub fn is_plain(&self) -> bool {
        PLAIN_CLASSES.contains(&self.class.as_str())
    }
}

fn sample<'a>(case: &'a Case<'_>) -> impl Iterator<Item = ObjectId> + 'a {
    case.members.iter().step_by(case.members.len().div_ceil(SAMPLE) | 1).copied()
}

/// The first class that is not plain data, going down from the members.
pub fn of(scene: &Scene<'_>, case: &Case<'_>) -> Option<Stored> {
    let mut level = Vec::from_iter(sample(case));
    let (members, mut plain) = (level.len() as u64, None);
    for depth in 0..MOST_LEVELS {
        level.retain(|&it| scene.heap.class_of(it).is_some());
        let classes = ranked(level.iter().map(|&it| (scene.namer.class(it), 1)));
        let mut common = classes.iter().filter(|(_, count)| 4 * count >= members).map(|it| it.0);
        plain = plain.or(common.clone().next());
        if let Some(class) = common.find(|it| !PLAIN_CLASSES.contains(it)) {
            return Some(Stored { class: class.to_owned(), is_member: depth == 0 });
        }
        let collections = level.iter().filter(|&&it| scene.graph.role(it) == Role::Collection);
        level = collections.flat_map(|&it| scene.heap.references(it).take(MOST_PARTS)).collect();
        level.sort_unstable();
        level.dedup();
    }
    plain.map(|class| Stored { class: class.to_owned(), is_member: true })
}

/// Of the members that are threads or fibers, or that keep one alive.
pub fn stacks(scene: &Scene<'_>, case: &Case<'_>) -> Vec<Stack> {
    let is_member = |object: ObjectId| case.members.binary_search(&object).is_ok();
    let all = scene.heap.variables.stacks.iter();
    let own = all.filter(|(it, _)| {
        is_member(**it) || scene.retention.dominator(**it).is_some_and(is_member)
    });
    let own = Vec::from_iter(own.map(|(_, stack)| stack.clone()));
    // One thread among other members says nothing about them.
    if own.len() > 1 { own } else { Vec::new() }
}
