//! A name to search the source for, and the files in which that name means the holder.

use super::calls::Receiver;

/// A name by which code reaches a holder.
#[derive(Clone, Debug, PartialEq)]
pub struct Clue {
    /// `@list`, `LIST`, `$list`, `:list` or `list`.
    pub name: String,
    pub kind: ClueKind,
    /// The paths of files in which the name surely means the holder.
    pub homes: Vec<String>,
    /// The class or module that has the name. The files that open it are homes too. With neither
    /// homes nor an owner, the name means the holder everywhere.
    pub owner: Option<String>,
    /// How many variables lie between it and the holder.
    pub distance: usize,
    /// Whether the name may well mean something else. Its lines are watched, but never named unseen.
    pub is_doubtful: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClueKind {
    /// A variable or a constant whose value is the holder.
    Variable,
    /// The key under which the holder is kept, or a constant whose value is that key.
    Key,
    /// A method that returns the holder.
    Getter,
    /// A method of which each call on this receiver stores, such as `at_exit` or `define_method`.
    Call(Receiver),
}

impl Clue {
    pub fn new(name: &str, homes: Vec<String>, distance: usize) -> Self {
        let kind = if name.starts_with(':') { ClueKind::Key } else { ClueKind::Variable };
        Self { name: name.to_owned(), kind, homes, owner: None, distance, is_doubtful: false }
    }

    pub(super) fn is_at_home_everywhere(&self) -> bool {
        self.homes.is_empty() && self.owner.is_none() && !matches!(self.kind, ClueKind::Call(_))
    }

    /// The reader that `attr_reader` would make for its variable.
    pub(super) fn accessor(&self) -> Option<Self> {
        let name = self.name.strip_prefix('@')?.trim_start_matches('@');
        Some(Self { name: name.to_owned(), kind: ClueKind::Getter, ..self.clone() })
    }
}
