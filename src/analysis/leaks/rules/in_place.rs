//! Objects that may be growing without gaining members: a log in a String, numbers in an Array.
//! Nothing in one dump dates such growth.

use super::finding::{Finding, Gap};
use crate::analysis::leaks::facts::{History, HolderFacts, Structure};
use crate::analysis::thresholds::{LIBRARY_TABLE_BYTES, MIN_GENERATIONS};

pub fn judge(history: &History, holder: &HolderFacts) -> Option<Finding> {
    let contents = holder.contents?;
    let is_old = contents.born.is_none_or(|born| {
        born <= history.setup_end || born.saturating_add(MIN_GENERATIONS) <= history.end
    });
    // If tracing began late, the application's own have no site either.
    let may_be_applications =
        contents.is_applications || (contents.born.is_none() && !history.saw_boot);
    let is_big = may_be_applications || contents.bytes >= LIBRARY_TABLE_BYTES;
    let gap = Gap::InPlace { bytes: contents.bytes, is_text: holder.structure == Structure::Text };
    (is_old && is_big).then_some(Finding::CannotTell(gap))
}
