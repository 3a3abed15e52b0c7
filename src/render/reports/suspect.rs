//! One suspect in words: what is kept and how fast, the line to edit, and the evidence.

use super::paths::one_line_with_site;
use crate::analysis::leaks::{Growth, Proof, SiteShare, Store, Suspect};
use crate::render::page::{BEFORE_SOURCE, Page, first_few, prefixed};
use crate::select::place::Place;
use crate::util::order::Ordered;
use crate::util::units::{self, counted};

/// How many of the lines that add to a holder are shown.
const STORES: usize = 3;

/// `Array in Events::LISTENERS: 750 Procs, 841 kB, about +48 MB an hour, +1.1 kB a request`
pub fn suspect_heading(suspect: &Suspect) -> String {
    let size = units::bytes(suspect.retained.bytes);
    let size = match (&suspect.rate, &suspect.survivors) {
        (Some(rate), _) => {
            let each = rate.bytes_per_unit.as_ref();
            let each = each.map(|(bytes, kind)| format!("{} a {kind}", units::bytes(*bytes)));
            let hourly = units::bytes(rate.bytes_per_hour);
            format!("{size}, about +{hourly} an hour{}", prefixed(", +", each))
        }
        (_, Some(survivors)) => {
            let rate = units::bytes(suspect.retained.bytes / u64::from(survivors.generations));
            format!("{size}, about +{rate} per GC run")
        }
        _ if suspect.sizes.is_empty() => size,
        _ => format!("+{size} since the first dump"),
    };
    let facts: Vec<String> = contents(suspect).into_iter().chain([size]).collect();
    format!("{}: {}", suspect.plain_title(), facts.join(", "))
}

/// `750 Procs`, or `200 entries with Post in 4 such holders`.
fn contents(suspect: &Suspect) -> Option<String> {
    let entries = suspect.entries?;
    let is_list = suspect.watch_target.growth != Growth::Table
        && !suspect.holder.object.class.contains("Hash");
    let what = match &suspect.stored {
        Some(stored) if stored.is_member && is_list && !stored.class.contains(' ') => {
            counted(entries, &stored.class)
        }
        Some(stored) => format!("{} with {}", counted(entries, "entry"), stored.class),
        None => counted(entries, "entry"),
    };
    let holders = format!(" in {} such holders", units::count(suspect.holders));
    Some(if suspect.holders > 1 { what + &holders } else { what })
}

/// `lib/events.rb:12   LISTENERS << block`
pub fn with_source(place: &Place) -> String {
    format!("{}{}", place.site, prefixed(BEFORE_SOURCE, place.source.as_ref()))
}

/// The application's own line comes first, also where a library does the storing for it.
fn store_fields(store: &Store, is_first: bool) -> Vec<(&'static str, String)> {
    let label = match (store.proof, is_first) {
        (Proof::Seen, true) => "stored at",
        (Proof::SeenWithin, true) => "stored under",
        (Proof::Started, _) => "started at",
        (Proof::Read, true) => "may be stored at",
        (_, false) => return vec![("also at", with_source(&store.place))],
    };
    let (own, caller) =
        ((label, with_source(&store.place)), store.caller.as_ref().map(with_source));
    match caller {
        Some(caller) if store.place.is_applications() => vec![own, ("called by", caller)],
        Some(caller) => vec![("your line", caller), own],
        None => vec![own],
    }
}

fn line_fields(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let stores = suspect.stores.iter().take(STORES).enumerate();
    let mut fields = Vec::from_iter(stores.flat_map(|(at, store)| store_fields(store, at == 0)));
    if suspect.stores.first().is_some_and(|it| it.proof == Proof::Read) {
        fields.push(("", "(read from the source, not seen)".to_owned()));
    }
    fields.extend(suspect.waits_at.as_ref().map(|place| ("waiting at", with_source(place))));
    if !suspect.work.is_empty() {
        let shares =
            suspect.work.iter().map(|(name, share)| format!("{name} ({:.0}%)", 100.0 * share));
        fields.push(("during", first_few(shares, 3)));
    }
    fields
}

/// Labels and their text; an empty label continues the one before.
pub fn suspect_fields(suspect: &Suspect) -> Vec<(&'static str, String)> {
    let mut fields = line_fields(suspect);
    fields.push(("held by", one_line_with_site(&suspect.holder.path)));
    for holder in suspect.also_held_by.iter().take(3) {
        fields.push(("and by", one_line_with_site(&holder.path)));
    }
    if let Some((first, others)) = suspect.sites.split_first() {
        let source = prefixed(BEFORE_SOURCE, suspect.source_line.as_ref());
        fields.push(("allocated", format!("{}{source}", first.site)));
        if !others.is_empty() {
            let name = |it: &SiteShare| format!("{} ({})", it.site, units::bytes(it.tally.bytes));
            fields.push(("along with", first_few(others.iter().map(name), 2)));
        }
    }
    if let Some(survivors) = &suspect.survivors {
        let occupied = units::count(survivors.occupied.into());
        let all = counted(survivors.generations.into(), "GC run");
        let bars = sparkline(&survivors.bars);
        fields.push(("survivors", format!("{bars}  in {occupied} of {all}")));
    }
    if let Some(bytes) = suspect.entry_bytes {
        let mut classes = Vec::from_iter(suspect.classes.iter().map(|(name, _)| name.clone()));
        classes.order_by_key(|name| suspect.stored.as_ref().is_none_or(|it| it.class != *name));
        let classes = first_few(classes.into_iter(), 4);
        fields.push(("each entry", format!("{}: {classes}", units::bytes(bytes))));
    }
    for (index, text) in suspect.evidence.iter().enumerate() {
        fields.push((if index == 0 { "evidence" } else { "" }, text.clone()));
    }
    fields.extend(suspect.known.and_then(|it| it.advice).map(|text| ("to do", text.to_owned())));
    fields
}

pub fn write_suspects(page: &mut Page, suspects: &[Suspect]) {
    for (number, suspect) in (1..).zip(suspects) {
        page.heading(format!("{number}. {}", suspect_heading(suspect)));
        page.fields(3, suspect_fields(suspect));
        page.faint(format!("   fingerprint {}", suspect.fingerprint));
    }
}

/// One bar for each value, scaled to the largest, and a dot for a zero.
fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = values.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar =
        |value: &f64| if *value > 0.0 { BARS[(7.0 * value / most).round() as usize] } else { '·' };
    values.iter().map(bar).collect()
}
