//! Turns records into tables: a [`Census`] for questions that only count, and a [`Heap`] of
//! columns for questions about single objects. Both name things through a [`Catalog`].
//! [`Reach`] and [`Retention`] add what the references imply.

mod addresses;
mod catalog;
mod catalog_builder;
mod census;
mod classes;
mod columns;
mod dominators;
mod finalizers;
mod ids;
mod interner;
mod load;
mod object_set;
mod reach;
mod read_ahead;
mod references;
mod retention;
mod roles;
mod rows;
mod shapes;
mod strings;
mod tally;
mod variables;
mod version;

pub use catalog::{Catalog, Kind, Origin, Site, TRACER_LABEL};
pub use census::{Census, CensusOptions, Entry};
pub use columns::Heap;
#[cfg(feature = "sql")]
pub use ids::Id;
pub use ids::{KindId, ObjectId, OriginId, PerId};
pub use interner::Interner;
pub use load::LoadOptions;
pub use reach::Reach;
pub use read_ahead::read_ahead;
pub use retention::{Retention, Subtree};
pub use roles::{Role, Roles};
pub use strings::StringValue;
pub use tally::Tally;
pub use version::RubyVersion;

#[cfg(test)]
mod tests;
