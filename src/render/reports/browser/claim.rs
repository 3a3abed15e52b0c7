//! Explains why the size that the verdict gives a holder differs from what that object retains.
//!
//! The verdict measures a leak, which can be spread over many holders or be only a part of one. The
//! page of an object measures that object. Both pages show the same explanation.

use crate::analysis::leaks::{Basis, BoundedHolder, Extent, Leaks, Suspect};
use crate::dump::Address;
use crate::select::naming::Described;
use crate::util::units::{bytes, count, counted};

/// A size that the verdict states, and the object that it links to.
pub struct Claim<'a> {
    pub title: String,
    object: &'a Described,
    bytes: u64,
    holders: u64,
    extent: &'a Extent,
}

impl<'a> Claim<'a> {
    pub fn of_suspect(suspect: &'a Suspect) -> Self {
        Self {
            title: suspect.plain_title(),
            object: &suspect.holder.object,
            bytes: suspect.retained.bytes,
            holders: suspect.holders.max(suspect.extent.holders),
            extent: &suspect.extent,
        }
    }

    pub fn of_bounded(bounded: &'a BoundedHolder) -> Self {
        Self {
            title: bounded.title.clone(),
            object: &bounded.holder.object,
            bytes: bounded.retained.bytes,
            holders: bounded.extent.holders,
            extent: &bounded.extent,
        }
    }

    /// All that the verdict says about the object at `address`.
    pub fn about(leaks: &'a Leaks, address: Address) -> Vec<Self> {
        let suspects = leaks.leaks.iter().chain(&leaks.undecided).map(Self::of_suspect);
        let all = suspects.chain(leaks.bounded.iter().map(Self::of_bounded));
        all.filter(|claim| claim.object.address == address).collect()
    }

    /// `None` if the two sizes read the same.
    pub fn difference(&self) -> Option<String> {
        let (claimed, retained) = (bytes(self.bytes), bytes(self.extent.holder_retained_bytes));
        (claimed != retained).then(|| {
            format!(
                "The verdict’s {claimed} is {}. The one object at {} retains {retained}{}.",
                self.coverage(),
                self.object.address,
                self.reason()
            )
        })
    }

    /// What the verdict's size counts.
    fn coverage(&self) -> String {
        let is_merged = self.bytes != self.extent.own_bytes;
        let contents = match self.extent.basis {
            _ if is_merged => "the growth that has this cause",
            Basis::Everything => "all that is retained",
            Basis::SinceFirstDump => "what was added since the first dump",
            Basis::AfterBoot => "what was added after boot",
        };
        match self.holders {
            1 if is_merged => format!("{contents}, as measured at another holder"),
            1 => contents.to_owned(),
            holders => format!("{contents}, in {} such holders together", count(holders)),
        }
    }

    /// Why the object retains less or more than that, as the end of a sentence.
    fn reason(&self) -> String {
        let Extent { basis, members, members_held_elsewhere, holder_retained_bytes, .. } =
            *self.extent;
        if holder_retained_bytes > self.bytes {
            return match basis {
                Basis::SinceFirstDump => ", which includes what it had before",
                Basis::AfterBoot => ", which includes all else that it holds",
                Basis::Everything => {
                    ", which includes the object itself and all else that it holds"
                }
            }
            .to_owned();
        }
        match (self.holders, members_held_elsewhere) {
            (2.., _) => ", since it is only one of those holders".to_owned(),
            (_, 0) => ", which leaves out whatever something else holds too".to_owned(),
            (_, shared) if shared == members => {
                ", since something else holds its members too, and would keep them alive".to_owned()
            }
            (_, shared) => format!(
                ", since something else holds {} of its {} too, and would keep them alive",
                count(shared),
                counted(members, "member")
            ),
        }
    }
}
