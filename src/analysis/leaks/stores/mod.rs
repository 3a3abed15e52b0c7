//! From a suspect to the line to edit: who stores into its holder, in which work, and how fast.
//!
//! `seen` has what a watch or a thread's stack showed. Failing that, `read` searches the source.

mod rate;
mod read;
mod seen;

pub use rate::{Period, Rate};
pub use read::clues;

use super::{Leaks, Suspect};
use crate::heap::Site;
use crate::recording::RecordedProcess;
use crate::ruby::{SourceRoots, Sources};
use crate::select::place::Place;

/// Each search of the source takes some milliseconds.
const MOST_SEARCHED: usize = 20;

#[derive(Clone, Debug)]
pub struct Store {
    pub place: Place,
    pub proof: Proof,
    /// From `place` outwards. Empty unless a watch saw it.
    pub backtrace: Vec<Place>,
    /// The application's line that led there.
    pub caller: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// The holder grew in this line, which writes.
    Seen,
    /// The holder grew in this line, or in something that it calls.
    SeenWithin,
    /// The members are threads or fibers, and this line has their block.
    Started,
    /// The line's text writes to the holder's variable.
    Read,
}

impl Suspect {
    /// The line that every report points at: the application's own, if it has a part.
    pub fn line_to_edit(&self) -> Option<(&Site, &'static str)> {
        let allocated = self.sites.first().map(|first| (&first.site, "allocated at"));
        let Some(store) = self.stores.first() else { return allocated };
        let label = match store.proof {
            Proof::Seen => "stored at",
            Proof::SeenWithin => "stored under",
            Proof::Started => "started at",
            Proof::Read => "may be stored at",
        };
        let caller = store.caller.as_ref().map(|it| (&it.site, "stored for"));
        let own = allocated.filter(|it| it.0.file.package == crate::ruby::Package::App);
        let instead = caller.or(own.filter(|_| store.proof == Proof::Read));
        instead.filter(|_| !store.place.is_applications()).or(Some((&store.place.site, label)))
    }
}

impl Leaks {
    /// Gives each suspect its stores, its work, its rate and the text of its lines.
    pub fn trace_to_source(
        &mut self,
        process: Option<&RecordedProcess>,
        roots: &SourceRoots,
        full_paths: bool,
    ) {
        let watches = process.map_or(&[][..], |it| &it.watches);
        let mut paths = std::mem::take(&mut self.source_files);
        paths.extend(seen::paths(watches, self.leaks.iter().chain(&self.undecided)));
        let sources = Sources::new(paths, roots, full_paths);
        self.period = process.and_then(|process| Period::of(process, &self.dumps));
        self.was_watched = !watches.is_empty();
        for (index, suspect) in self.leaks.iter_mut().chain(&mut self.undecided).enumerate() {
            let site = suspect.sites.first().map(|first| &first.site);
            suspect.source_line = site.and_then(|site| roots.line(&site.file, site.line));
            seen::add(suspect, watches, &sources);
            if suspect.stores.is_empty() && index < MOST_SEARCHED {
                suspect.stores = read::stores(suspect, watches, &sources);
            }
            suspect.rate = process.and_then(|process| Rate::of(suspect, process, &self.dumps));
        }
    }
}
