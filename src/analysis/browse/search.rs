//! Searches a heap for a text: in the names of modules and variables, in the names by which objects
//! are grouped, and in the contents of strings. Upper and lower case count as the same.

use rayon::prelude::*;

use super::{Browser, Listing, rows_on_page};
use crate::analysis::top::{Row, Top};
use crate::dump::{HIDDEN_PREFIX, RecordType};
use crate::heap::{ObjectId, Tally};
use crate::select::filter::Filter;
use crate::select::grouping::GroupKey;
use crate::select::population::{Chosen, Population};

const GROUP_KEYS: [GroupKey; 4] =
    [GroupKey::Class, GroupKey::Site, GroupKey::Method, GroupKey::Gem];

/// The names of the two lists of objects. A list of groups has the name of its key, such as `class`.
pub const NAMED: &str = "named";
pub const STRINGS: &str = "strings";

pub struct Search<'a> {
    pub text: &'a str,
    /// The name of the list that the user is paging through. The others show their first page.
    pub paged_list: &'a str,
    pub page: usize,
}

pub struct Findings {
    /// The classes and modules with the text in their name, and the values of such variables.
    pub named: Listing,
    /// One list for each way of grouping that has a match.
    pub groups: Vec<Groups>,
    /// `None` if the user did not ask for the contents of strings.
    pub strings: Option<Strings>,
    /// The size of the whole dump, with its garbage.
    pub dump_bytes: u64,
}

/// One page of the classes, sites, methods or gems that match, biggest first.
pub struct Groups {
    pub key: GroupKey,
    pub rows: Vec<Row>,
    pub page: usize,
    /// The number of matching groups on all pages, and their objects.
    pub count: usize,
    pub total: Tally,
}

pub struct Strings {
    pub matching: Listing,
    /// How many strings could not be searched, because the dump does not have their contents.
    pub without_contents: usize,
}

impl Search<'_> {
    fn page_of(&self, list: &str) -> usize {
        if list == self.paged_list { self.page } else { 1 }
    }
}

/// `wanted` is in lower case.
fn has(text: &str, wanted: &str) -> bool {
    text.to_lowercase().contains(wanted)
}

impl Browser<'_> {
    pub fn search(&self, search: &Search<'_>) -> Findings {
        let wanted = &search.text.to_lowercase();
        let chosen = Chosen::by(self.heap, &Filter::default());
        let population = Population::of_objects(self.heap, &chosen);
        let groups = GROUP_KEYS
            .map(|key| matching_groups(&population, key, wanted, search.page_of(key.name())));
        Findings {
            named: self.named_objects(wanted, search.page_of(NAMED)),
            groups: groups.into_iter().filter(|it| it.count > 0).collect(),
            strings: self.has_strings.then(|| self.strings(wanted, search.page_of(STRINGS))),
            dump_bytes: population.total().bytes,
        }
    }

    fn named_objects(&self, wanted: &str, page: usize) -> Listing {
        let is_named = |object: ObjectId| {
            self.namer.graph.constant_name(object).is_some_and(|name| has(name, wanted))
                || self.matching_variable(object, wanted).is_some()
        };
        let chosen: Vec<bool> = self.heap.par_objects().map(is_named).collect();
        let mut listing = self.ranked_listing(&chosen.into(), page);
        for entry in &mut listing.entries {
            let object = self.heap.find(entry.object.address);
            entry.via = object.and_then(|it| self.matching_variable(it, wanted)).map(str::to_owned);
        }
        listing
    }

    /// The name of a variable that holds `object`. Only a recording's dumps have those names.
    fn matching_variable(&self, object: ObjectId, wanted: &str) -> Option<&str> {
        let mut names = self.heap.variables.holding(object).iter().map(|it| it.name.as_str());
        names.find(|name| has(name, wanted))
    }

    fn strings(&self, wanted: &str, page: usize) -> Strings {
        let heap = self.heap;
        let is_string = |object: ObjectId| heap.record_type(object) == RecordType::String;
        let contents = |object: ObjectId| {
            Some(heap.string(object)?.text()).filter(|text| !text.starts_with(HIDDEN_PREFIX))
        };
        let matches = |it| is_string(it) && contents(it).is_some_and(|text| has(&text, wanted));
        let chosen: Vec<bool> = heap.par_objects().map(matches).collect();
        let unsearched = heap.par_objects().filter(|&it| is_string(it) && contents(it).is_none());
        Strings {
            matching: self.ranked_listing(&chosen.into(), page),
            without_contents: unsearched.count(),
        }
    }
}

fn matching_groups(
    population: &Population<'_>,
    key: GroupKey,
    wanted: &str,
    page: usize,
) -> Groups {
    let mut rows = Top::of(population, key, None).rows;
    rows.retain(|row| has(&row.group.name, wanted));
    let (count, total) = (rows.len(), rows.iter().map(|row| row.tally).sum());
    let (page, shown) = rows_on_page(count, page);
    Groups { key, rows: rows.drain(shown).collect(), page, count, total }
}
