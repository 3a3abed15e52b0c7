//! Splits a holder's members into **cohorts** by class and site, and measures when each cohort was
//! born.
//!
//! One Hash may have 10,000 Strings from a preload and gain a `Session` with each request. Judged
//! together, the Strings would hide the sessions. `rules/ages.rs` judges each cohort by itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::holding::{Holding, MIN_MEMBERS, Member};
use super::newest::NewestDump;
use crate::analysis::leaks::facts::{Births, CohortFacts, History};
use crate::heap::{ObjectId, read_ahead};

/// A holder's members of one class and site.
#[derive(Default)]
pub struct Cohort {
    pub facts: CohortFacts,
    /// The members that were born after boot.
    pub members: Vec<ObjectId>,
    /// The generation of each of `members`.
    births: Vec<u32>,
    /// The collection's index and the generation of the member that was added last, to compare the
    /// next with.
    previous: Option<(u32, u32)>,
}

impl Cohort {
    /// The holder's cohorts that have enough members to judge. The keys and the values of a Hash
    /// are kept apart. There are none without tracing.
    ///
    /// `at_one_length` are the collections that seem to have a cap. If they are a minority, their
    /// members are left out, since they would hide what the other collections do.
    pub fn split(
        dump: &NewestDump<'_>,
        holding: &Holding,
        members: &[Member],
        at_one_length: &FxHashSet<ObjectId>,
    ) -> Vec<Self> {
        let Some(timeline) = dump.timeline.filter(|_| !holding.is_nested_data(dump)) else {
            return Vec::new();
        };
        let (heap, namer, history) = (dump.heap, dump.namer, &timeline.history);
        let are_few = (1..holding.holders().len().div_ceil(2)).contains(&at_one_length.len());
        let mut numbers = FxHashMap::default();
        let (mut cohorts, mut whole) = (Vec::new(), Self::default());
        for member in read_ahead(members.iter(), |member| heap.touch(member.object)) {
            let Some(born) = heap.generation(member.object) else { continue };
            let holder = holding.holders().get(member.holder as usize);
            if are_few && holder.is_some_and(|holder| at_one_length.contains(holder)) {
                continue;
            }
            let holder_born = holder.and_then(|&holder| heap.generation(holder));
            let site = namer.site_group(member.object);
            let kind = (namer.class_group(member.object), site, member.is_value);
            let number = *numbers.entry(kind).or_insert_with(|| {
                let first_call = site.and_then(|site| timeline.first_call(site));
                cohorts.push(Self {
                    facts: CohortFacts { first_call, ..CohortFacts::default() },
                    ..Self::default()
                });
                cohorts.len() - 1
            });
            cohorts[number].add(member, born, holder_born, history);
            whole.add(member, born, holder_born, history);
        }
        // If the members come from so many lines that no cohort has a quarter of them, they are
        // also judged all together. That takes several members for each line, since one from each
        // line is bounded by the length of the program.
        let is_varied = cohorts.len() > 1 && whole.members.len() >= 4 * cohorts.len();
        let is_split_finely =
            cohorts.iter().all(|part| 4 * part.members.len() < whole.members.len());
        if is_varied && is_split_finely && !whole.facts.order.is_shuffled() {
            cohorts.push(whole);
        }
        cohorts.retain(|cohort| cohort.members.len() as u64 >= MIN_MEMBERS);
        let weigher =
            holding.weigher(dump, members.len(), cohorts.iter().map(|it| it.members.len()).sum());
        for Self { facts, members, births, .. } in &mut cohorts {
            facts.births = Births::count(births.iter().copied());
            facts.weight = weigher.weigh(dump, members);
        }
        cohorts
    }

    /// Counts one member. Members must be added in the order of their collections, since neighbours
    /// are compared.
    fn add(&mut self, member: &Member, born: u32, holder_born: Option<u32>, history: &History) {
        let facts = &mut self.facts;
        if born <= history.boot_end {
            facts.from_boot += 1;
            return;
        }
        facts.holder_born =
            if self.members.is_empty() { holder_born } else { facts.holder_born.min(holder_born) };
        self.members.push(member.object);
        self.births.push(born);
        facts.arrivals += u64::from(holder_born.is_none_or(|other| born.abs_diff(other) > 1));
        if let Some((holder, before)) = self.previous.replace((member.holder, born))
            && holder == member.holder
        {
            facts.order.neighbours += 1;
            facts.order.direction += born.cmp(&before) as i64;
            if born.abs_diff(before) > ((history.end - history.boot_end) / 10).max(1) {
                facts.order.leaps[usize::from(born < before)] += 1;
            }
        }
    }
}
