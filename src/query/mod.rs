//! Presents a heap or a profile as tables, runs SQL over them, and exports them as Parquet. This is
//! the only user of polars, and all but `schema` is behind the feature `sql`.

pub mod schema;

#[cfg(feature = "sql")]
mod columns;
#[cfg(feature = "sql")]
mod complaint;
#[cfg(feature = "sql")]
mod frames;
#[cfg(feature = "sql")]
mod heap_tables;
#[cfg(feature = "sql")]
mod joins;
#[cfg(feature = "sql")]
mod lookups;
#[cfg(feature = "sql")]
mod order;
#[cfg(feature = "sql")]
pub mod parquet;
#[cfg(feature = "sql")]
mod profile_tables;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "sql")]
mod words;

#[cfg(feature = "sql")]
pub use {heap_tables::HeapTables, profile_tables::ProfileTables, words::Query};

/// The result of a query.
#[derive(Debug, Default)]
pub struct Answer {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<serde_json::Value>>,
    /// Rows past the limit.
    pub omitted: usize,
    pub notes: Vec<String>,
}
