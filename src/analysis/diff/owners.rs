//! Compares the `holdings` of two heaps: how much more or less does each gem and constant hold?
//! This works between different processes, where objects cannot be matched.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Change;
use super::holdings::{Holding, Holdings, Owner, OwnerKind};
use super::matching::Obstacle;
use crate::analysis::thresholds::{OWNER_NOISE, OWNER_OBJECTS_NOISE};
use crate::analysis::top::Measure;
use crate::heap::Tally;
use crate::util::order::Ordered;

/// The result of `diff --by owner`.
#[derive(Debug)]
pub struct OwnerDiff {
    /// The owners, with the biggest change first, up or down, and overhead last. They add up to
    /// `total`.
    ///
    /// A gem is one row with all that it holds. Each big constant of the application is a row of
    /// its own, and `app` is the rest. Each big global has a row too, since it would otherwise pass
    /// for Ruby's.
    pub rows: Vec<OwnerChange>,
    /// The big constants of gems and of Ruby, sorted in the same way. Their bytes are also counted
    /// in their owners' rows.
    pub library_constants: Vec<OwnerChange>,
    pub total: Change,
    /// Whether changes are ranked and judged by bytes or by objects.
    pub sort: Measure,
    /// Why the objects themselves could not be compared, if they could not.
    pub obstacle: Option<Obstacle>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct OwnerChange {
    pub kind: OwnerKind,
    pub change: Change,
    /// For a constant, whose it is: `app`, `ruby` or a gem's name. Who set a global is not known.
    pub belongs_to: Option<String>,
    /// For a gem, its version before and after.
    pub versions: [Option<String>; 2],
    /// Whether the change is bigger than the usual difference between two runs of one program.
    pub is_notable: bool,
}

impl OwnerDiff {
    /// The rows of the owners that hold more than before.
    pub fn grown(&self) -> Vec<&OwnerChange> {
        self.rows.iter().filter(|it| it.change.net(self.sort) > 0).collect()
    }

    /// The rows of the owners that changed in any other way.
    pub fn otherwise_changed(&self) -> Vec<&OwnerChange> {
        let changed = self.rows.iter().filter(|it| it.change.before != it.change.after);
        changed.filter(|it| it.change.net(self.sort) <= 0).collect()
    }

    /// Compares two dumps that the user named as files, with notes on what else differs between
    /// them. Recordings use [`Self::of`], since their cautions say that.
    pub fn of_dumps(sides: [&Holdings; 2], obstacle: Obstacle, sort: Measure) -> Self {
        let mut diff = Self::of(sides, Some(obstacle), sort);
        let reason = obstacle.in_words();
        diff.notes.push(format!("{reason}, so these are differences between each owner's totals"));
        if let [Some(before), Some(after)] = sides.map(|it| it.ruby.as_ref())
            && before != after
        {
            diff.notes.push(format!(
                "the dumps are of Ruby {before} and {after}, in which the same objects can differ in size"
            ));
        }
        diff
    }

    /// Compares the holdings before and after.
    pub fn of(sides: [&Holdings; 2], obstacle: Option<Obstacle>, sort: Measure) -> Self {
        let (mut rows, mut library_constants) = (Vec::new(), Vec::new());
        // With names on one side only, every constant would look added or removed.
        let has_names = sides.iter().all(|it| it.has_names);
        let nothing = Holding::default();
        for owner in BTreeSet::from_iter(sides.iter().flat_map(|it| it.owners.keys())) {
            let holdings = sides.map(|it| it.owners.get(owner).unwrap_or(&nothing));
            let constants = if has_names { big_constants(owner, holdings, sort) } else { vec![] };
            let (own_rows, within_owners_row): (Vec<_>, Vec<_>) = constants
                .into_iter()
                .partition(|it| owner.kind == OwnerKind::App || it.belongs_to.is_none());
            let named = Change::sum("", own_rows.iter().map(|it| &it.change));
            let tallies =
                [without(holdings[0].tally, named.before), without(holdings[1].tally, named.after)];
            rows.extend(own_rows);
            library_constants.extend(within_owners_row);
            let row = OwnerChange::of(owner.kind, &owner.name, tallies, sort);
            rows.push(OwnerChange { versions: holdings.map(versions), ..row });
        }
        // The sort is stable, so equal changes stay in the order of their owners and names.
        for list in [&mut rows, &mut library_constants] {
            list.order_by_key(|it| {
                (it.kind == OwnerKind::Overhead, Reverse(it.change.net(sort).unsigned_abs()))
            });
        }
        let total = Change::sum("total", rows.iter().map(|it| &it.change));
        Self { rows, library_constants, total, sort, obstacle, notes: notes(sides) }
    }
}

impl OwnerChange {
    fn of(kind: OwnerKind, name: &str, tallies: [Tally; 2], sort: Measure) -> Self {
        let [before, after] = tallies.map(|it| sort.of(it));
        let noise = if sort == Measure::Bytes { OWNER_NOISE } else { OWNER_OBJECTS_NOISE };
        Self {
            kind,
            change: Change::between(name, tallies),
            belongs_to: None,
            versions: [None, None],
            is_notable: noise.is_exceeded(before as f64, after as f64),
        }
    }
}

/// The changes of those of one owner's constants that are big before or after.
fn big_constants(owner: &Owner, holdings: [&Holding; 2], sort: Measure) -> Vec<OwnerChange> {
    let is_big = |tally: &Tally| {
        tally.bytes as f64 >= OWNER_NOISE.amount
            || tally.objects as f64 >= OWNER_OBJECTS_NOISE.amount
    };
    let big = holdings.iter().flat_map(|it| &it.constants).filter(|(_, tally)| is_big(tally));
    let rows = BTreeSet::from_iter(big.map(|(name, _)| name)).into_iter().map(|name| {
        let tallies = holdings.map(|it| it.constants.get(name).copied().unwrap_or_default());
        let row = OwnerChange::of(OwnerKind::Constant, name, tallies, sort);
        let is_global_without_owner = owner.kind == OwnerKind::Ruby && name.starts_with('$');
        OwnerChange { belongs_to: (!is_global_without_owner).then(|| owner.name.clone()), ..row }
    });
    rows.collect()
}

fn without(whole: Tally, part: Tally) -> Tally {
    Tally { objects: whole.objects - part.objects, bytes: whole.bytes.saturating_sub(part.bytes) }
}

fn versions(holding: &Holding) -> Option<String> {
    let versions = Vec::from_iter(holding.versions.iter().map(String::as_str));
    (!versions.is_empty()).then(|| versions.join(" and "))
}

/// The notes of both dumps, and warnings if one has information on owners that the other lacks.
fn notes(sides: [&Holdings; 2]) -> Vec<String> {
    let mut notes = Vec::from_iter(sides.iter().flat_map(|it| it.notes.clone()));
    for [one, other] in [sides, [sides[1], sides[0]]] {
        if one.has_names && !other.has_names {
            notes.push(format!(
                "{} does not name its constants, so none is listed, and top-level ones may count for `ruby` in it",
                other.path
            ));
        }
        if one.is_traced && !other.is_traced {
            notes.push(format!(
                "only {} is traced, so some of what `ruby` holds in the other counts in it for the gem that allocated it",
                one.path
            ));
        }
    }
    notes
}
