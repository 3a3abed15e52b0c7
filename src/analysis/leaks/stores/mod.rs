//! Finds the line to edit for each suspect. That is its **store**, the line that adds to the
//! holder, which is seldom the line that allocated the objects:
//!
//! ```ruby
//! event = Event.new(params)  # allocates
//! HISTORY << event           # stores
//! ```
//!
//! `seen` has the stores that a watch or a thread's stack showed in the running process. Failing
//! that, `in_source` searches the source for writes to the holder's variable. `rate` says how fast
//! the suspect grows.

mod in_source;
mod rate;
mod seen;

pub use in_source::clues;
pub use rate::{Period, Rate};

use super::{Leaks, Suspect};
use crate::heap::Site;
use crate::recording::RecordedProcess;
use crate::ruby::{SourceRoots, Sources};
use crate::select::place::Place;

/// The source is searched for only this many suspects, since each search takes some milliseconds.
const MOST_SEARCHED: usize = 20;

/// A line that adds to a suspect's holder, or may do so.
#[derive(Clone, Debug)]
pub struct Store {
    pub place: Place,
    pub proof: Proof,
    /// The calls that led there, starting with `place` itself. Empty unless a watch saw the store.
    pub backtrace: Vec<Place>,
    /// The application's nearest line outside the method that stores.
    pub caller: Option<Place>,
}

/// How a store is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// A watch saw the holder grow in this line, and the line's text has a write.
    Seen,
    /// A watch saw the holder grow in this line, or in something that the line calls.
    SeenWithin,
    /// The members are threads or fibers, and this line has the block that they run.
    Started,
    /// The line's text writes to the holder's variable, but nothing saw it run.
    Read,
}

impl Suspect {
    /// The line that every report points at, with a label such as `stored at`.
    ///
    /// It is the first store, or without one the first allocating line. If that store is in a
    /// library, the application's caller is given instead. If it was only read from a library's
    /// source, so is the application's allocating line.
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
    /// Gives each suspect its stores, the requests or jobs that ran them, its rate, and the text of
    /// its lines. `roots` says where the source files are on this machine.
    pub fn trace_to_source(
        &mut self,
        process: Option<&RecordedProcess>,
        roots: &SourceRoots,
        full_paths: bool,
    ) {
        let watches = process.map_or(&[][..], |it| &it.watches);
        let mut paths = std::mem::take(&mut self.source_files);
        paths.extend(seen::paths(watches, self.leaks.iter().chain(&self.undecided)));
        let sources = Sources::new(paths, roots, full_paths)
            .of_process_last_seen(process.map(RecordedProcess::last_seen_ms));
        self.period = process.and_then(|process| Period::of(process, &self.dumps));
        self.was_watched = !watches.is_empty();
        for (index, suspect) in self.leaks.iter_mut().chain(&mut self.undecided).enumerate() {
            let site = suspect.sites.first().map(|first| &first.site);
            suspect.source_line = site.and_then(|site| sources.line(&site.file, site.line));
            seen::add(suspect, watches, &sources);
            if suspect.stores.is_empty() && index < MOST_SEARCHED {
                suspect.stores = in_source::stores(suspect, watches, &sources);
            }
            suspect.rate = process.and_then(|process| Rate::of(suspect, process, &self.dumps));
        }
    }
}
