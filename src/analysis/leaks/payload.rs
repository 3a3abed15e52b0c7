//! What leaked members consist of, and which line to look at first.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::holding::Structure;
use super::scene::Scene;
use super::search::Finding;
use crate::analysis::grouping::ranked;
use crate::heap::{ObjectId, OriginId, PerId, Site, Tally};
use crate::ruby::Package;

#[derive(Clone, Debug)]
pub struct SiteShare {
    pub site: Site,
    pub tally: Tally,
    /// The one that was running for most of the objects.
    pub method: Option<String>,
}

pub struct Payload {
    /// The one to fix first leads; the others follow by bytes.
    pub sites: Vec<SiteShare>,
    /// Most bytes first, without the VM's own structures.
    pub classes: Vec<(String, Tally)>,
}

#[derive(Clone, Copy)]
struct Share {
    tally: Tally,
    /// The fewest steps from a member.
    depth: u32,
}

impl Payload {
    /// `is_member` is all false before and after.
    pub fn of(
        scene: &Scene<'_>,
        finding: &Finding<'_>,
        holder: ObjectId,
        is_member: &mut PerId<ObjectId, bool>,
    ) -> Self {
        let (heap, retention, namer) = (scene.heap, scene.retention, scene.namer);
        let members =
            if finding.members.is_empty() { &finding.holding.objects } else { &finding.members };
        members.iter().for_each(|&member| is_member[member] = true);
        let mut tops = retention.outermost(members.iter().copied());
        tops.extend(shared_parts(scene, finding, is_member));

        let mut origins: FxHashMap<OriginId, Share> = FxHashMap::default();
        let mut classes = vec![Tally::default(); namer.classes.groups.len()];
        let mut above: Vec<(ObjectId, u32)> = Vec::new();
        for top in tops {
            above.clear();
            for &object in retention.retained_objects(top) {
                let dominator = retention.dominator(object);
                while above.pop_if(|(step, _)| Some(*step) != dominator).is_some() {}
                let depth =
                    if is_member[object] { 0 } else { above.last().map_or(1, |step| step.1 + 1) };
                above.push((object, depth));
                let tally = Tally::one(heap.bytes(object));
                let share = origins
                    .entry(heap.origin_id(object))
                    .or_insert(Share { tally: Tally::default(), depth });
                share.tally += tally;
                share.depth = share.depth.min(depth);
                if heap.class_of(object).is_some() {
                    classes[namer.class_group(object)] += tally;
                }
            }
        }
        members.iter().for_each(|&member| is_member[member] = false);

        let named = namer.classes.groups.iter().zip(classes).filter(|(_, tally)| !tally.is_empty());
        let mut classes: Vec<_> = named.map(|(class, tally)| (class.name.clone(), tally)).collect();
        classes.sort_by(|a, b| b.1.bytes.cmp(&a.1.bytes).then_with(|| a.0.cmp(&b.0)));
        Self {
            sites: rank_sites(scene, &origins, heap.site(holder), members.len() as u64),
            classes,
        }
    }
}

/// Objects as young as the members that several of them share, so that only the holder retains them.
fn shared_parts(
    scene: &Scene<'_>,
    finding: &Finding<'_>,
    is_member: &PerId<ObjectId, bool>,
) -> Vec<ObjectId> {
    let heap = scene.heap;
    if finding.members.is_empty()
        || !matches!(finding.holding.structure, Structure::Array | Structure::Hash)
    {
        return Vec::new();
    }
    let oldest = finding.members.iter().map(|&member| heap.generation(member)).min().flatten();
    let is_part = |holder: ObjectId, part: ObjectId| {
        !is_member[part]
            && heap.generation(part) >= oldest
            && scene.reach.parent(part) != Some(holder)
            && scene.reach.parent(part).is_some_and(|parent| heap.class_of(parent).is_some())
    };
    let parts = |&holder: &ObjectId| {
        scene.retention.children(holder).filter(move |&part| is_part(holder, part))
    };
    finding.holding.objects.iter().flat_map(parts).collect()
}

/// First comes a line that has a part in many members: the application's before a library's, then
/// the nearest to the holder.
fn rank_sites(
    scene: &Scene<'_>,
    origins: &FxHashMap<OriginId, Share>,
    holder: Option<Site>,
    members: u64,
) -> Vec<SiteShare> {
    let catalog = &scene.heap.catalog;
    let mut by_site: FxHashMap<Site, Vec<(Share, Option<&str>)>> = FxHashMap::default();
    for (&id, share) in origins {
        let origin = &catalog.origins[id];
        if let Some(site) = catalog.site(origin) {
            by_site.entry(site).or_default().push((*share, origin.method.as_deref()));
        }
    }
    let merge = |(site, shares): (Site, Vec<(Share, Option<&str>)>)| {
        let methods = ranked(shares.iter().map(|(share, method)| (*method, share.tally.objects)));
        let method = steadiest(&methods).flatten().map(str::to_owned);
        let tally = shares.iter().map(|(share, _)| share.tally).sum();
        (SiteShare { site, tally, method }, shares.iter().map(|(share, _)| share.depth).min())
    };
    let mut sites: Vec<_> = by_site.into_iter().map(merge).collect();
    sites.sort_by(|(a, _), (b, _)| {
        b.tally.bytes.cmp(&a.tally.bytes).then_with(|| a.site.cmp(&b.site))
    });
    let promise = |(share, depth): &(SiteShare, Option<u32>)| {
        let is_regular = 8 * share.tally.objects >= members;
        let is_beside_holder = holder.as_ref().is_some_and(|holder| holder.file == share.site.file);
        (is_regular, share.site.file.package == Package::App, Reverse(*depth), is_beside_holder)
    };
    if let Some(first) = (0..sites.len()).rev().max_by_key(|&index| promise(&sites[index])) {
        sites[..=first].rotate_right(1);
    }
    sites.into_iter().map(|(share, _)| share).collect()
}

/// Of the common names in a ranking, the first in the alphabet, which chance does not change.
pub fn steadiest<N: Ord + Copy>(ranking: &[(N, u64)]) -> Option<N> {
    let most = ranking.first()?.1;
    ranking.iter().filter(|(_, count)| 10 * count >= 3 * most).map(|(name, _)| *name).min()
}
