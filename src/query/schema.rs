//! Lists the tables that SQL can read, and their columns. Exported files have these names and
//! types, so they must not change.

use Type::{Boolean, Integer, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    /// 64 bits and signed, since Spark has no unsigned integers.
    Integer,
    Boolean,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Integer => "integer",
            Self::Boolean => "boolean",
        }
    }
}

#[derive(Debug)]
pub struct TableSchema {
    pub name: &'static str,
    /// Each with its type and meaning.
    pub columns: &'static [(&'static str, Type, &'static str)],
}

#[cfg(feature = "sql")]
impl TableSchema {
    pub fn column_names(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().map(|column| column.0)
    }
}

pub const HEAP: &[TableSchema] = &[OBJECTS, REFS, ROOTS];

const OBJECTS: TableSchema = TableSchema {
    name: "objects",
    columns: &[
        ("address", Text, "such as 0x7f1643ac24b0"),
        ("type", Text, "STRING, OBJECT, IMEMO and so on"),
        ("subtype", Text, "of DATA and IMEMO, such as proc and iseq"),
        ("class", Text, "as in top --by class"),
        ("bytes", Integer, "its memsize"),
        ("generation", Integer, "null if untraced"),
        ("file", Text, "where it was allocated, as in the dump"),
        ("line", Integer, "in that file"),
        ("site", Text, "file:line without the directories that differ between machines"),
        ("gem", Text, "such as rack-3.0.10, app or ruby"),
        ("method", Text, "that was running"),
        ("length", Integer, "an Array's elements, a Hash's entries, a String's bytes"),
        ("value", Text, "the first 1,024 bytes of an ASCII String or Symbol; a Float's digits"),
        ("reachable", Boolean, "false for garbage; null if the dump has no roots"),
        ("retained_bytes", Integer, "freed with it; these overlap, so do not sum them"),
        ("dominator", Text, "the address of the nearest object that every path to it passes"),
    ],
};

const REFS: TableSchema = TableSchema {
    name: "refs",
    columns: &[
        ("holder", Text, "the address of the object that has the reference"),
        ("target", Text, "the address that it leads to; those not in the dump are left out"),
        ("position", Integer, "among the holder's references, from 0; null for that to its class"),
    ],
};

const ROOTS: TableSchema = TableSchema {
    name: "roots",
    columns: &[
        ("root", Text, "such as vm or global_tbl"),
        ("address", Text, "of an object that it holds"),
    ],
};

pub const PROFILE: &[TableSchema] = &[FRAMES, STACKS];

const FRAMES: TableSchema = TableSchema {
    name: "frames",
    columns: &[
        ("id", Integer, "within this profile"),
        ("name", Text, "of the method"),
        ("file", Text, "as in the profile"),
        ("line", Integer, "where it starts"),
        ("gem", Text, "as in top --by gem"),
        ("self", Integer, "samples in which it was running"),
        ("total", Integer, "samples in which it was on the stack"),
    ],
};

const STACKS: TableSchema = TableSchema {
    name: "stacks",
    columns: &[
        ("stack", Text, "names from the outermost, with ; between"),
        ("leaf", Text, "the name of the frame that was running"),
        ("frame", Integer, "its id"),
        ("depth", Integer, "the number of frames"),
        ("samples", Integer, "of exactly this stack"),
    ],
};

/// The extra column that every table of an exported directory has.
pub const DUMP_COLUMN: (&str, Type, &str) = ("dump", Text, "the name that it was exported under");

/// The tables that `--schema` lists.
pub struct Schema {
    pub tables: Vec<&'static TableSchema>,
    pub has_dump_column: bool,
}
