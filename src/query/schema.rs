//! The tables and their columns. Exported files have these names and types, so they must not change.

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

pub const HEAP: &[TableSchema] = &[
    TableSchema {
        name: "objects",
        columns: &[
            ("address", Type::Text, "such as 0x7f1643ac24b0"),
            ("type", Type::Text, "STRING, OBJECT, IMEMO and so on"),
            ("subtype", Type::Text, "of DATA and IMEMO, such as proc and iseq"),
            ("class", Type::Text, "as in top --by class"),
            ("bytes", Type::Integer, "its memsize"),
            ("generation", Type::Integer, "null if untraced"),
            ("file", Type::Text, "where it was allocated, as in the dump"),
            ("line", Type::Integer, "in that file"),
            ("site", Type::Text, "file:line without the directories that differ between machines"),
            ("gem", Type::Text, "such as rack-3.0.10, app or ruby"),
            ("method", Type::Text, "that was running"),
            ("length", Type::Integer, "an Array's elements, a Hash's entries, a String's bytes"),
            (
                "value",
                Type::Text,
                "the first 1,024 bytes of an ASCII String or Symbol; a Float's digits",
            ),
            ("reachable", Type::Boolean, "false for garbage; null if the dump has no roots"),
            ("retained_bytes", Type::Integer, "freed with it; these overlap, so do not sum them"),
            (
                "dominator",
                Type::Text,
                "the address of the nearest object that every path to it passes",
            ),
        ],
    },
    TableSchema {
        name: "refs",
        columns: &[
            ("holder", Type::Text, "the address of the object that has the reference"),
            (
                "target",
                Type::Text,
                "the address that it leads to; those not in the dump are left out",
            ),
            (
                "position",
                Type::Integer,
                "among the holder's references, from 0; null for that to its class",
            ),
        ],
    },
    TableSchema {
        name: "roots",
        columns: &[
            ("root", Type::Text, "such as vm or global_tbl"),
            ("address", Type::Text, "of an object that it holds"),
        ],
    },
];

pub const PROFILE: &[TableSchema] = &[
    TableSchema {
        name: "frames",
        columns: &[
            ("id", Type::Integer, "within this profile"),
            ("name", Type::Text, "of the method"),
            ("file", Type::Text, "as in the profile"),
            ("line", Type::Integer, "where it starts"),
            ("gem", Type::Text, "as in top --by gem"),
            ("self", Type::Integer, "samples in which it was running"),
            ("total", Type::Integer, "samples in which it was on the stack"),
        ],
    },
    TableSchema {
        name: "stacks",
        columns: &[
            ("stack", Type::Text, "names from the outermost, with ; between"),
            ("leaf", Type::Text, "the name of the frame that was running"),
            ("frame", Type::Integer, "its id"),
            ("depth", Type::Integer, "the number of frames"),
            ("samples", Type::Integer, "of exactly this stack"),
        ],
    },
];

/// What every table of an exported directory has besides.
pub const DUMP_COLUMN: (&str, Type, &str) =
    ("dump", Type::Text, "the name that it was exported under");

/// The tables that `--schema` lists.
pub struct Schema {
    pub tables: Vec<&'static TableSchema>,
    pub has_dump_column: bool,
}
