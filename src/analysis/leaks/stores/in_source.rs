//! Searches the source for lines that write to a suspect's holder, such as `HISTORY << event`. It
//! is the fallback where no watch saw a store, so these lines are reported as "may be stored".
//!
//! This file works out which names to look for, as [`Clue`]s. `ruby/sources.rs` does the search.

use super::{Proof, Store};
use crate::analysis::leaks::Suspect;
use crate::analysis::leaks::suspects::watch_target::Growth;
use crate::graph::Role;
use crate::recording::Watch;
use crate::ruby::{Clue, Frame, Sources};
use crate::select::path_tree::Step;
use crate::select::place::Place;
use crate::util::order::Ordered;

/// The most lines that are reported for one suspect.
const MOST_LINES: usize = 8;
/// A collection inside another, as in `@by_user[id] << event`, has no name of its own. So a name is
/// looked for among this many objects at the end of the holder's path.
const MOST_STEPS: usize = 3;

/// The lines that may store into the holder. The application's come first, and among them those
/// that also allocate the members.
pub fn stores(suspect: &Suspect, watches: &[Watch], sources: &Sources<'_>) -> Vec<Store> {
    // A watch that saw no store still knows the lines that write to the holder, by the names that
    // it had in the running process.
    let planned = suspect.watches(watches).last().map(|it| it.writes.clone());
    let frames = planned.filter(|it| !it.is_empty()).unwrap_or_else(|| {
        let candidates = sources.candidates(&clues(suspect, sources));
        candidates.iter().filter(|it| it.is_plain).map(Frame::from).collect()
    });
    let mut places = Place::all(&frames, sources);
    places.order_by_cached_key(|place| {
        (!place.is_applications(), suspect.sites.iter().all(|it| it.site != place.site))
    });
    let stores = places.iter().take(MOST_LINES).map(|place| Store {
        place: place.quoted(sources),
        proof: Proof::Read,
        backtrace: Vec::new(),
        caller: None,
    });
    stores.collect()
}

/// What to search the source for, as far as the dump alone tells: the holder's variable, or the
/// calls that make it grow.
pub fn clues(suspect: &Suspect, sources: &Sources<'_>) -> Vec<Clue> {
    match suspect.watch_target.growth {
        Growth::Collection => {
            let variable = suspect.holder.variable.as_deref();
            let saved = variable.and_then(|it| of_variable(it, None, sources));
            saved.or_else(|| of_path(&suspect.holder.path.steps, sources)).into_iter().collect()
        }
        Growth::Table | Growth::Calls(_) => {
            let homes = suspect.sites.iter().take(1).map(|it| it.site.file.path.clone());
            let calls = suspect.watch_target.clues(homes.collect()).into_iter();
            calls.map(|it| Clue { owner: Some(suspect.holder.owner.clone()), ..it }).collect()
        }
        _ => Vec::new(),
    }
}

/// The name of the holder at the end of `steps`, or else of the nearest collection that it is
/// nested in.
fn of_path(steps: &[Step], sources: &Sources<'_>) -> Option<Clue> {
    let nearest = (0..steps.len()).rev().take(MOST_STEPS);
    let mut collections = nearest.take_while(|&at| {
        steps[at..steps.len() - 1].iter().all(|it| it.object.role == Role::Collection)
    });
    collections.find_map(|at| of_step(&steps[at], steps[..at].last(), sources))
}

/// The name of one object on a path: the one that the dump has for it, or else the one that its
/// allocating line assigns to, as in `@list = []`. `owner` is the step before.
fn of_step(step: &Step, owner: Option<&Step>, sources: &Sources<'_>) -> Option<Clue> {
    let named = step.via.as_deref().and_then(|via| of_variable(via, owner, sources));
    named.or_else(|| {
        let site = step.object.site.as_ref()?;
        let name = sources.assigned_name(&site.file.path, site.line)?;
        // A global or a thread's key means the same in every file. Any other name is trusted only
        // in this one.
        let is_shared = name.starts_with(['$', ':']);
        Some(Clue::new(name, if is_shared { Vec::new() } else { vec![site.file.path.clone()] }, 0))
    })
}

/// Turns a variable as a report spells it into a name and its owner. The spellings are
/// `Mailer::SENT`, `Phrases.@translated`, `Cart#@items`, `@items`, `$seen` and
/// `Thread.current[:crumbs]`. `None` if no source file opens the owner.
fn of_variable(variable: &str, owner: Option<&Step>, sources: &Sources<'_>) -> Option<Clue> {
    let (scope, name) = match (variable.find('@'), variable.find(['[', '('])) {
        (_, Some(open)) => ("", variable[open + 1..].trim_end_matches([']', ')'])),
        (Some(0), _) => (owner?.object.class.as_str(), variable),
        (Some(at), _) => (variable[..at].trim_end_matches(['.', '#']), &variable[at..]),
        _ if variable.contains(' ') || variable.starts_with(char::is_lowercase) => return None,
        _ => variable.rsplit_once("::").unwrap_or(("", variable)),
    };
    let owner = Some(scope.to_owned()).filter(|_| !matches!(scope, "" | "Object"));
    let is_owner_unknown = owner.is_some() && !sources.has_module(scope);
    (!is_owner_unknown && !name.is_empty())
        .then(|| Clue { owner, ..Clue::new(name, Vec::new(), 0) })
}
