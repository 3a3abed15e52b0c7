//! What the watches of one process saw. The field names are the keys of `watches.json`.

use serde::{Deserialize, Serialize};

use crate::ruby::Frame;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Watch {
    /// When it was planned, in Unix milliseconds.
    pub id: u64,
    pub has_ended: bool,
    pub milliseconds: u64,
    pub holders: Vec<WatchedHolder>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct WatchedHolder {
    /// As the dumps before the watch had it.
    pub identity: HolderIdentity,
    /// The lines whose text writes to it, by the names that the running process had for it.
    pub writes: Vec<Frame>,
    /// The methods and blocks that were watched.
    pub pieces: u64,
    /// How often it grew outside those.
    pub missed: u64,
    pub samples: Vec<StoreSample>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct HolderIdentity {
    pub title: String,
    pub fingerprint: String,
    pub class: String,
    pub address: u64,
}

/// The stores of one line, with one backtrace and in one kind of work.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct StoreSample {
    pub file: String,
    pub line: i64,
    pub stores: u64,
    /// The stores of one request or job count as one.
    pub samples: u64,
    /// Whether the line's text writes to the holder.
    pub is_direct: bool,
    pub work: Option<String>,
    /// Innermost first. It was taken just after the store, so its first line can be a later one.
    pub backtrace: Vec<Frame>,
}

impl HolderIdentity {
    /// Its names can change as it grows, and its address when it is moved or replaced. So two of
    /// the three are enough.
    pub fn is_same(&self, other: &Self) -> bool {
        let likenesses = [
            self.title == other.title,
            self.fingerprint == other.fingerprint,
            (self.address, &self.class) == (other.address, &other.class),
        ];
        likenesses.into_iter().filter(|&is_alike| is_alike).count() >= 2
    }
}
