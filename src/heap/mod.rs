//! Turns records into tables: a [`Census`] for questions that only count, and a [`Heap`] of
//! columns for questions about single objects. Both name things through a [`Catalog`].

mod address_index;
mod catalog;
mod catalog_builder;
mod census;
mod classes;
mod columns;
mod ids;
mod interner;
mod load;
mod shapes;
mod strings;
mod tally;
mod version;

pub use catalog::{Catalog, Kind, Origin, Site, TRACER_LABEL};
pub use census::{Census, CensusOptions, Entry};
pub use columns::Heap;
pub use ids::{Id, KindId, ObjectId, OriginId, PerId};
pub use interner::Interner;
pub use load::LoadOptions;
pub use strings::StringValue;
pub use tally::Tally;
