//! Adds up what a suspect's members retain, by allocating line and by class, and picks the line to
//! look at first.
//!
//! A leaked `Order` retains Strings and Hashes from many lines, mostly in libraries. The most
//! useful line is usually the application's `Order.new`, although it has few of the bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::judged_holder::JudgedHolder;
use crate::analysis::leaks::facts::Structure;
use crate::analysis::leaks::measure::families::FamilyId;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::dump::{Address, RecordType};
use crate::graph::Subtree;
use crate::heap::{KindId, ObjectId, OriginId, Site, Tally};
use crate::ruby::Package;
use crate::select::grouping::ranked;
use crate::util::order::Ordered;

/// The part of a leak that one line allocated.
#[derive(Clone, Debug)]
pub struct SiteShare {
    pub site: Site,
    pub tally: Tally,
    /// The method that was running when a good part of the objects were allocated.
    pub method: Option<String>,
    /// That method as Ruby before 4.0 names it, which fingerprints use. For an instance those
    /// versions name `new`, and 4.0 names the caller of `new`.
    pub method_before_ruby_4: Option<String>,
}

/// The methods that make an instance without calling `new`.
const OTHER_MAKERS: [&str; 6] = ["allocate", "clone", "dup", "exception", "load", "raise"];

/// What a leak consists of.
pub struct Payload {
    /// The line to look at first, and then the others with most bytes first.
    pub sites: Vec<SiteShare>,
    /// The classes with most bytes first. The VM's own structures have no class, and are left out.
    pub classes: Vec<(String, Tally)>,
}

/// The leaked objects of one origin, which is a line with the method that was running.
#[derive(Clone, Copy)]
struct Share {
    tally: Tally,
    /// How many of the objects are instances of a class that is written in Ruby.
    instances: u64,
    /// The fewest steps from a member to one of the objects. It is 0 if one is a member itself.
    depth: u32,
}

/// The totals of some of the leaked objects, by origin and by kind.
#[derive(Default)]
struct Contents {
    origins: FxHashMap<OriginId, Share>,
    kinds: FxHashMap<KindId, Tally>,
}

impl Contents {
    /// Adds up all that `tops` retain, on all threads. `depth` and `chain` are as for [`Self::of`].
    fn retained_by(
        dump: &NewestDump<'_>,
        tops: &[ObjectId],
        depth: u32,
        chain: Option<FamilyId>,
    ) -> Self {
        const CHUNK: usize = 20_000;
        let subtrees = dump.retention.outermost(tops.iter().copied());
        let sums = subtrees.par_chunks(CHUNK).map(|it| Self::of(dump, it, depth, chain));
        sums.reduce(Self::default, Self::merge)
    }

    /// Adds up `subtrees` of the dominator tree, whose tops are `depth` steps from a member. If the
    /// holder is a `chain`, each object of that family is a member, however deep it lies.
    fn of(
        dump: &NewestDump<'_>,
        subtrees: &[Subtree],
        depth: u32,
        chain: Option<FamilyId>,
    ) -> Self {
        // `above` is a stack of the current object's dominators, each with the end of its subtree
        // in the walk and its depth.
        let (mut shares, mut above) = (FxHashMap::default(), Vec::<(u32, u32)>::new());
        dump.retention.walk(dump.heap, subtrees, |object, retained| {
            let entry = dump.heap.entry(object);
            let is_link = chain.is_some() && dump.families.of_object(object) == chain;
            while above.pop_if(|(end, _)| *end <= retained.start).is_some() {}
            let depth = if is_link { 0 } else { above.last().map_or(depth, |step| step.1 + 1) };
            above.extend((retained.len() > 1).then_some((retained.end, depth)));
            let (tally, least) =
                shares.entry((entry.origin, entry.kind)).or_insert((Tally::default(), depth));
            *tally += entry.tally;
            *least = depth.min(*least);
        });
        let mut contents = Self::default();
        for ((origin, kind), (tally, depth)) in shares {
            let is_instance = dump.heap.catalog.kinds[kind].record_type == RecordType::Object;
            let instances = if is_instance { tally.objects } else { 0 };
            contents.share(origin, Share { tally, instances, depth });
            *contents.kinds.entry(kind).or_default() += tally;
        }
        contents
    }

    /// Adds `more` to the share of `origin`.
    #[inline]
    fn share(&mut self, origin: OriginId, more: Share) {
        let none = Share { tally: Tally::default(), instances: 0, ..more };
        let share = self.origins.entry(origin).or_insert(none);
        share.instances += more.instances;
        share.tally += more.tally;
        share.depth = share.depth.min(more.depth);
    }

    fn merge(mut self, other: Self) -> Self {
        other.origins.into_iter().for_each(|(origin, share)| self.share(origin, share));
        other
            .kinds
            .into_iter()
            .for_each(|(kind, tally)| *self.kinds.entry(kind).or_default() += tally);
        self
    }
}

impl Payload {
    /// `holder` is the object that the suspect is named after. A holder without members, such as a
    /// String, is its own payload.
    pub fn of(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>, holder: ObjectId) -> Self {
        let (heap, holding) = (dump.heap, &judged.holding);
        let members = if judged.members.is_empty() { &holding.objects } else { &judged.members };
        let chain = (holding.structure == Structure::Chain).then_some(holding.family);
        let Contents { origins, kinds } = Contents::retained_by(dump, members, 0, chain)
            .merge(Contents::retained_by(dump, &shared_parts(dump, judged), 1, chain));
        let mut classes: BTreeMap<&str, Tally> = BTreeMap::new();
        for (kind, tally) in
            kinds.into_iter().filter(|(kind, _)| heap.catalog.kinds[*kind].class != Address::NONE)
        {
            let class = dump.namer.classes.group_of(OriginId::default(), kind);
            *classes.entry(&dump.namer.classes.groups[class].name).or_default() += tally;
        }
        let mut classes: Vec<_> =
            classes.into_iter().map(|(name, tally)| (name.to_owned(), tally)).collect();
        classes.order_by_key(|(_, tally)| Reverse(tally.bytes));
        Self { sites: rank_sites(dump, &origins, heap.site(holder), members.len() as u64), classes }
    }
}

/// The objects that several members share, such as one that both a key and its value refer to. No
/// single member retains them, but the collection does. Those older than the members are no part of
/// the leak.
fn shared_parts(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> Vec<ObjectId> {
    let heap = dump.heap;
    if judged.members.is_empty()
        || !matches!(judged.holding.structure, Structure::Array | Structure::Hash)
    {
        return Vec::new();
    }
    let oldest = judged.members.iter().map(|&member| heap.generation(member)).min().flatten();
    let mut parts = Vec::new();
    for &holder in &judged.holding.objects {
        // The collection retains such a part, but the path to it runs through another object that
        // Ruby code can see.
        parts.extend(dump.retention.children(holder).filter(|&part| {
            dump.graph.parent(part) != Some(holder)
                && heap.generation(part) >= oldest
                && judged.members.binary_search(&part).is_err()
                && dump.graph.parent(part).is_some_and(|parent| heap.class_of(parent).is_some())
        }));
    }
    parts
}

/// Merges `origins` by line, with most bytes first, and then moves the line to look at first to the
/// front. `holder` is the holder's site, and `members` is how many members have leaked.
fn rank_sites(
    dump: &NewestDump<'_>,
    origins: &FxHashMap<OriginId, Share>,
    holder: Option<Site>,
    members: u64,
) -> Vec<SiteShare> {
    let (catalog, is_ruby_4) = (&dump.heap.catalog, dump.heap.ruby.at_least() >= (4, 0));
    let mut by_site: FxHashMap<Site, Vec<(Share, Option<&str>)>> = FxHashMap::default();
    for (&id, share) in origins {
        let origin = &catalog.origins[id];
        if let Some(site) = catalog.site(origin) {
            by_site.entry(site).or_default().push((*share, origin.method.as_deref()));
        }
    }
    let mut sites = Vec::from_iter(by_site.into_iter().map(|(site, shares)| {
        let depth = shares.iter().map(|(share, _)| share.depth).min();
        (site_share(site, &shares, is_ruby_4), depth)
    }));
    sites.order_by(|(a, _), (b, _)| {
        b.tally.bytes.cmp(&a.tally.bytes).then_with(|| a.site.cmp(&b.site))
    });
    // The best line has a part in many of the members. Among those, the application's comes before
    // a library's, then the nearest to the members, then one in the holder's file, and then the
    // biggest.
    let best = (0..sites.len()).rev().max_by_key(|&index| {
        let (share, depth) = &sites[index];
        let is_regular = 8 * share.tally.objects >= members;
        let is_beside_holder = holder.as_ref().is_some_and(|holder| holder.file == share.site.file);
        (is_regular, share.site.file.package == Package::App, Reverse(*depth), is_beside_holder)
    });
    if let Some(best) = best {
        sites[..=best].rotate_right(1);
    }
    sites.into_iter().map(|(share, _)| share).collect()
}

/// Merges the `shares` of one line, each of which comes with the method that was running.
fn site_share(site: Site, shares: &[(Share, Option<&str>)], is_ruby_4: bool) -> SiteShare {
    let methods = ranked(shares.iter().map(|(share, method)| (*method, share.tally.objects)));
    let method = stable_choice(&methods).flatten().map(str::to_owned);
    SiteShare {
        site,
        tally: shares.iter().map(|(share, _)| share.tally).sum(),
        method_before_ruby_4: if is_ruby_4 { method_before_ruby_4(shares) } else { method.clone() },
        method,
    }
}

/// The method that an earlier Ruby would have named for these `shares` of a dump from Ruby 4.0.
/// There, `new` is running when an instance is allocated.
fn method_before_ruby_4(shares: &[(Share, Option<&str>)]) -> Option<String> {
    let counts = shares.iter().flat_map(|&(share, method)| {
        let is_by_new = method.is_none_or(|method| !OTHER_MAKERS.contains(&method));
        let by_new = if is_by_new { share.instances } else { 0 };
        [(Some("new"), by_new), (method, share.tally.objects - by_new)]
    });
    stable_choice(&ranked(counts)).flatten().map(str::to_owned)
}

/// Picks a common name from a `ranking` that has the commonest first. Of the names with at least
/// three tenths of the top count, it takes the first in the alphabet. Two names that are about
/// equally common could otherwise swap places from run to run, and change a fingerprint.
pub fn stable_choice<N: Ord + Copy>(ranking: &[(N, u64)]) -> Option<N> {
    let most = ranking.first()?.1;
    ranking.iter().filter(|(_, count)| 10 * count >= 3 * most).map(|(name, _)| *name).min()
}
