//! Members of one kind, by when they were born. A holder is judged cohort by cohort, so that a
//! trickle shows beside a mass of other members.

use rustc_hash::FxHashMap;

use super::births::Births;
use super::holding::{Holding, MIN_MEMBERS, Member};
use super::scene::Scene;
use super::timeline::Timeline;
use crate::heap::{ObjectId, read_ahead};

#[derive(Default)]
pub struct Cohort {
    /// Those born after boot.
    pub members: Vec<ObjectId>,
    pub births: Births,
    /// The site group of all members, if they share one.
    pub site: Option<usize>,
    /// Members born at another time than their holder.
    pub arrivals: usize,
    /// Members that date from boot.
    pub from_boot: usize,
    /// The birth of the oldest holder; `None` if that is untraced, or there is none.
    pub holder_born: Option<u32>,
    /// Neighbours in the holder's order, and how many of them are far apart in age either way.
    neighbours: usize,
    leaps: [usize; 2],
    /// Neighbours of which the second is younger, less those of which it is older.
    direction: i64,
    previous: Option<(usize, u32)>,
}

impl Cohort {
    /// One per class and site, keys apart from values, and last one of all members if it can add
    /// anything.
    pub fn split(
        scene: &Scene<'_>,
        timeline: &Timeline,
        holding: &Holding<'_>,
        members: &[Member],
    ) -> Vec<Self> {
        let (heap, namer) = (scene.heap, scene.namer);
        let mut numbers = FxHashMap::default();
        let (mut cohorts, mut whole) = (Vec::new(), Self::default());
        for member in read_ahead(members.iter(), |member| heap.touch(member.object)) {
            let Some(born) = heap.generation(member.object) else { continue };
            let holder = holding.holders().get(member.holder);
            let holder_born = holder.and_then(|&holder| heap.generation(holder));
            let site = namer.site_group(member.object);
            let kind = (namer.class_group(member.object), site, member.is_value);
            let number = *numbers.entry(kind).or_insert_with(|| {
                cohorts.push(Self { site, ..Self::default() });
                cohorts.len() - 1
            });
            cohorts[number].add(member, born, holder_born, timeline);
            whole.add(member, born, holder_born, timeline);
        }
        // One member from each of many lines is bounded by the program's length.
        let is_varied = cohorts.len() > 1 && whole.members.len() >= 4 * cohorts.len();
        let is_split_finely =
            cohorts.iter().all(|part| 4 * part.members.len() < whole.members.len());
        if is_varied && is_split_finely && !whole.is_shuffled() {
            cohorts.push(whole);
        }
        cohorts.retain(|cohort| cohort.members.len() as u64 >= MIN_MEMBERS);
        for cohort in &mut cohorts {
            cohort.births = Births::of(heap, &cohort.members);
        }
        cohorts
    }

    fn add(&mut self, member: &Member, born: u32, holder_born: Option<u32>, timeline: &Timeline) {
        if born <= timeline.boot_end {
            self.from_boot += 1;
            return;
        }
        self.holder_born =
            if self.members.is_empty() { holder_born } else { self.holder_born.min(holder_born) };
        self.members.push(member.object);
        self.arrivals += usize::from(holder_born.is_none_or(|other| born.abs_diff(other) > 1));
        if let Some((holder, before)) = self.previous.replace((member.holder, born))
            && holder == member.holder
        {
            self.neighbours += 1;
            self.direction += born.cmp(&before) as i64;
            if born.abs_diff(before) > (timeline.generations_since_boot() / 10).max(1) {
                self.leaps[usize::from(born < before)] += 1;
            }
        }
    }

    /// Whether old and young members stand side by side. Appending never does that.
    pub fn is_shuffled(&self) -> bool {
        let both_ways = self.leaps[0].min(self.leaps[1]);
        both_ways >= 2 && 25 * both_ways >= self.neighbours
    }

    /// Whether the ages run in order but for a leap, as they do in a ring buffer.
    pub fn wraps_around(&self) -> bool {
        let against = usize::from(self.direction >= 0);
        self.leaps[against] > self.leaps[1 - against]
    }
}
