//! Finds what a programmer would say a suspect keeps. After `CACHE[id] = [user, Time.now]` the
//! members are Arrays, but the answer is `User`.

use super::judged_holder::JudgedHolder;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::graph::Role;
use crate::heap::{ObjectId, Stack};
use crate::select::grouping::ranked;

/// About how many members are looked at.
const SAMPLE: usize = 51;
/// How many entries of each nested collection are looked at.
const MOST_PARTS: usize = 16;
/// How many levels are searched: the members, their contents, and the contents of those.
const MOST_LEVELS: usize = 3;
/// Ruby's own classes for data, which say little about what is being kept.
const PLAIN_CLASSES: [&str; 7] = ["Array", "Hash", "String", "Symbol", "Float", "Time", "Rational"];

/// The class that best describes what a suspect keeps.
#[derive(Clone, Debug)]
pub struct Stored {
    pub class: String,
    /// False if the class is not plain data and was found inside the members, which are then only
    /// collections around it.
    pub is_member: bool,
}

impl Stored {
    /// Whether it is one of Ruby's own classes for data, which own no memory that Ruby does not know of.
    pub fn is_plain(&self) -> bool {
        PLAIN_CLASSES.contains(&self.class.as_str())
    }
}

/// Evenly spread members. The step is odd, so that alternating keys and values are both sampled.
fn sample<'a>(judged: &'a JudgedHolder<'_>) -> impl Iterator<Item = ObjectId> + 'a {
    judged.members.iter().step_by(judged.members.len().div_ceil(SAMPLE) | 1).copied()
}

/// The first common class that is not plain data, searching down from the members through nested
/// collections. If all is plain data, it is the commonest class of that.
pub fn of(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> Option<Stored> {
    let mut level = Vec::from_iter(sample(judged));
    let (members, mut plain) = (level.len() as u64, None);
    for depth in 0..MOST_LEVELS {
        level.retain(|&it| dump.heap.class_of(it).is_some());
        let classes = ranked(level.iter().map(|&it| (dump.namer.class(it), 1)));
        let mut common = classes.iter().filter(|(_, count)| 4 * count >= members).map(|it| it.0);
        plain = plain.or(common.clone().next());
        if let Some(class) = common.find(|it| !PLAIN_CLASSES.contains(it)) {
            return Some(Stored { class: class.to_owned(), is_member: depth == 0 });
        }
        let collections = level.iter().filter(|&&it| dump.graph.role(it) == Role::Collection);
        level = collections.flat_map(|&it| dump.heap.references(it).take(MOST_PARTS)).collect();
        level.sort_unstable();
        level.dedup();
    }
    plain.map(|class| Stored { class: class.to_owned(), is_member: true })
}

/// The saved stacks of the threads and fibers that are members, or that a member keeps alive.
pub fn stacks(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> Vec<Stack> {
    let is_member = |object: ObjectId| judged.members.binary_search(&object).is_ok();
    let all = dump.heap.variables.stacks.iter();
    let own = all
        .filter(|(it, _)| is_member(**it) || dump.retention.dominator(**it).is_some_and(is_member));
    let own = Vec::from_iter(own.map(|(_, stack)| stack.clone()));
    // One thread among other members says nothing about them.
    if own.len() > 1 { own } else { Vec::new() }
}
