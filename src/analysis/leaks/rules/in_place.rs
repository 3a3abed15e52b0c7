//! Points out holders that may be growing without gaining members, as in `@log << "line"` or
//! `@timings << 0.25`.
//!
//! Characters and numbers have no generations, so one dump cannot show whether they keep coming.
//! Such a holder is left undecided, and a series settles it.

use super::finding::{Finding, Uncertainty};
use crate::analysis::leaks::facts::{History, HolderFacts, Structure};
use crate::analysis::thresholds::{LIBRARY_TABLE_BYTES, MIN_GENERATIONS};

/// Applies if the holder is old enough not to be the buffer of a current request, and is either the
/// application's or very big.
pub fn judge(history: &History, holder: &HolderFacts) -> Option<Finding> {
    let contents = holder.contents?;
    let is_old = contents.born.is_none_or(|born| {
        born <= history.setup_end || born.saturating_add(MIN_GENERATIONS) <= history.end
    });
    // If tracing began after boot, the application's own old objects have no site either.
    let may_be_applications =
        contents.is_applications || (contents.born.is_none() && !history.saw_boot);
    let is_big = may_be_applications || contents.bytes >= LIBRARY_TABLE_BYTES;
    let gap = Uncertainty::InPlace {
        bytes: contents.bytes,
        is_text: holder.structure == Structure::Text,
    };
    (is_old && is_big).then_some(Finding::CannotTell(gap))
}
