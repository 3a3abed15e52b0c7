//! The URLs of the explorer's pages.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::dump::Address;

/// Whether there is a server to link to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    None,
    ToServer,
}

impl Links {
    pub(super) fn object(self, address: Address) -> Option<String> {
        (self == Self::ToServer).then(|| format!("object?at={address}"))
    }

    /// To the objects that one filter chooses.
    pub(super) fn objects(self, filter: &str, value: &str) -> Option<String> {
        (self == Self::ToServer).then(|| format!("objects?{filter}={}", url_encoded(value)))
    }
}

pub(super) fn url_encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
