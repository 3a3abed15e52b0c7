//! Builds the data with which a flame graph's search works out the share of the methods it finds.
//!
//! The drawn frames cannot give that share, since a graph may be filtered, fold its middleware, or
//! leave out thin frames. So the page carries each method's total as `top` has it, and the tree of
//! stacks, with which a sample that has several of the methods is counted once.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::profile::Profile;
use crate::util::order::Ordered;

/// These two keep the index under about 600 kB, however large the profile is.
const MOST_NAME_BYTES: usize = 300_000;
const MOST_NODES: usize = 20_000;

#[derive(Clone, Debug)]
pub struct SearchIndex {
    /// The weight of the whole profile, also if filters have chosen a part of it.
    pub whole: u64,
    /// The flags that chose that part, if any did.
    pub chosen_by: Option<String>,
    /// The name of each method, and the weight of the samples that have it. Heaviest first.
    pub methods: Vec<(String, u64)>,
    /// Whether `methods` has them all.
    pub has_all_methods: bool,
    /// The heaviest stacks, parents before children. The first is the empty stack.
    pub nodes: Vec<Node>,
}

/// A stack, together with all the stacks that begin with it.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// An index into [`SearchIndex::nodes`].
    pub parent: usize,
    /// An index into [`SearchIndex::methods`]. `None` stands for stacks that were left out of the
    /// index, in which any method may be.
    pub method: Option<usize>,
    pub weight: u64,
}

impl SearchIndex {
    pub fn of(profile: &Profile) -> Self {
        let (group_of_frame, names) = group_by_name(profile);
        let counts = profile.counts_by(names.len(), |frame| Some(group_of_frame[frame as usize]));
        let mut ranking = Vec::from_iter((0..names.len()).filter(|&it| counts[it].total > 0));
        ranking.order_by_key(|&group| Reverse(counts[group].total));
        let (mut methods, mut method_of_group) = (Vec::new(), vec![None; names.len()]);
        let mut name_bytes = 0;
        for &group in &ranking {
            if name_bytes + names[group].len() <= MOST_NAME_BYTES {
                name_bytes += names[group].len();
                method_of_group[group] = Some(methods.len());
                methods.push((names[group].to_owned(), counts[group].total));
            }
        }
        let method_of_frame = Vec::from_iter(group_of_frame.iter().map(|&it| method_of_group[it]));
        Self {
            whole: profile.samples,
            chosen_by: profile.chosen_by.clone(),
            has_all_methods: methods.len() == ranking.len(),
            nodes: heaviest_stacks(profile, &method_of_frame),
            methods,
        }
    }
}

/// The group of each frame, and the name of each group.
///
/// A graph shows only names, so methods of one name in different files form one group. Their total
/// is known only if every sample has a stack, so otherwise they stay apart.
fn group_by_name(profile: &Profile) -> (Vec<usize>, Vec<&str>) {
    let (mut groups, mut names, mut known) = (Vec::new(), Vec::new(), FxHashMap::default());
    for frame in &profile.frames {
        let group = match profile.has_all_stacks {
            true => *known.entry(frame.name.as_str()).or_insert(names.len()),
            false => names.len(),
        };
        if group == names.len() {
            names.push(frame.name.as_str());
        }
        groups.push(group);
    }
    (groups, names)
}

/// The stacks that fit the index. Under each, one more node stands for its children that do not.
fn heaviest_stacks(profile: &Profile, method_of_frame: &[Option<usize>]) -> Vec<Node> {
    let totals = profile.stacks.totals();
    let too_light = match totals.len() > MOST_NODES {
        true => *totals.clone().select_nth_unstable_by_key(MOST_NODES, |&it| Reverse(it)).1,
        false => 0,
    };
    let mut nodes = vec![Node { parent: 0, method: None, weight: profile.samples }];
    let without_stacks = profile.samples.saturating_sub(totals[0]);
    let mut left_out = vec![if profile.has_all_stacks { 0 } else { without_stacks }];
    let mut places = vec![None; totals.len()];
    places[0] = Some(0);
    for (index, node) in profile.stacks.nodes.iter().enumerate().skip(1) {
        let Some(parent) = places[node.parent as usize] else { continue };
        let (method, weight) = (method_of_frame[node.step as usize], totals[index]);
        if method.is_some() && weight > too_light {
            places[index] = Some(nodes.len());
            nodes.push(Node { parent, method, weight });
            left_out.push(0);
        } else {
            left_out[parent] = left_out[parent].saturating_add(weight);
        }
    }
    let rests = left_out.into_iter().enumerate().filter(|&(_, weight)| weight > 0);
    nodes.extend(rests.map(|(parent, weight)| Node { parent, method: None, weight }));
    nodes
}
