//! How a format tells `chunks` and `frames` where its records start, and the limits on that search.

/// How far a [`Framing`] may look to either side of a boundary. Two threads that see different
/// windows of a file must agree on where a record starts.
pub const BOUNDARY_CONTEXT: usize = 256;

/// Enough for an array of 50 million references.
pub(super) const MAX_RECORD_BYTES: usize = 1 << 30;

/// Finds where records start, so that chunks can be cut there.
pub trait Framing: Sync {
    /// The first offset, `from` or later, at which a record starts.
    fn next_start(&self, bytes: &[u8], from: usize) -> Option<usize>;
}
