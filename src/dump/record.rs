//! Defines [`Record`]: one line of a dump, borrowed from the chunk that it was read from.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::text::Text;

/// One tebibyte. A larger `memsize` is damage, and must not make a sum wrap around.
pub const MAX_MEMSIZE: u64 = 1 << 40;

/// Leaves one value free for columns to mark untraced objects.
pub const MAX_GENERATION: u32 = u32::MAX - 1;

/// The C type of the table in which Ruby keeps allocation sites while tracing.
pub const TRACER_STRUCT: &str = "ObjectTracing/allocation_info_tracer";

/// Where an object lived. Zero stands for no address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    pub const NONE: Self = Self(0);

    /// Hexadecimal in either case, with or without `0x` and leading zeros.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let digits = text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X")).unwrap_or(text);
        if digits.is_empty() || digits.len() > 16 {
            return None;
        }
        let push =
            |value: u64, &digit: &u8| Some(value << 4 | u64::from(char::from(digit).to_digit(16)?));
        digits.iter().try_fold(0, push).map(Self)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

macro_rules! record_types {
    ($($variant:ident $name:literal $bytes:literal,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Deserialize, Serialize)]
        pub enum RecordType {
            $($variant,)*
            #[default]
            Unknown,
        }

        impl RecordType {
            #[inline]
            pub fn from_name(name: &[u8]) -> Self {
                match name {
                    $($bytes => Self::$variant,)*
                    _ => Self::from_retyped_name(name),
                }
            }

            #[cold]
            fn from_retyped_name(name: &[u8]) -> Self {
                let is_named = |known: &Self| known.name().as_bytes().eq_ignore_ascii_case(name.trim_ascii());
                [$(Self::$variant,)*].into_iter().find(is_named).unwrap_or(Self::Unknown)
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Unknown => "UNKNOWN",
                }
            }
        }
    };
}

record_types! {
    String "STRING" b"STRING",
    Array "ARRAY" b"ARRAY",
    Hash "HASH" b"HASH",
    Object "OBJECT" b"OBJECT",
    Struct "STRUCT" b"STRUCT",
    Data "DATA" b"DATA",
    Imemo "IMEMO" b"IMEMO",
    Class "CLASS" b"CLASS",
    Module "MODULE" b"MODULE",
    Iclass "ICLASS" b"ICLASS",
    Symbol "SYMBOL" b"SYMBOL",
    Regexp "REGEXP" b"REGEXP",
    Match "MATCH" b"MATCH",
    File "FILE" b"FILE",
    Float "FLOAT" b"FLOAT",
    Bignum "BIGNUM" b"BIGNUM",
    Rational "RATIONAL" b"RATIONAL",
    Complex "COMPLEX" b"COMPLEX",
    Node "NODE" b"NODE",
    Zombie "ZOMBIE" b"ZOMBIE",
    FreeSlot "NONE" b"NONE",
    Shape "SHAPE" b"SHAPE",
    Root "ROOT" b"ROOT",
}

impl RecordType {
    #[inline]
    pub fn is_object(self) -> bool {
        !matches!(self, Self::FreeSlot | Self::Shape | Self::Root)
    }

    /// Whether the `class` key names a class. On the other types it is some internal word.
    #[inline]
    pub fn has_class(self) -> bool {
        self.is_object() && !matches!(self, Self::Imemo | Self::Node | Self::Zombie)
    }
}

/// How much of each record a reader needs. A parser may always fill in more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// `address`, `record_type`, `memsize`, `generation`, and the `subtype` of DATA.
    Sizes,
    /// Also the allocation site, `class`, `slot_size`, `shape_id`, every `subtype`, and all that
    /// describes a class or a shape.
    Names,
    Everything,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record<'a> {
    /// The record as it stands in the dump.
    pub text: &'a [u8],
    pub address: Address,
    pub record_type: RecordType,
    /// `imemo_type`, `struct`, `node_type`, `shape_type` or `root`; for an unknown type, its name.
    pub subtype: &'a [u8],
    pub class: Address,
    pub memsize: u64,
    /// Present exactly when the allocation was traced.
    pub generation: Option<u32>,
    /// Raw bytes, because Ruby never escapes a path.
    pub file: Option<&'a [u8]>,
    pub line: i64,
    pub method: Option<Text<'a>>,
    pub references: &'a [Address],
    /// An array's `length`, a hash's `size`, a string's `bytesize`.
    pub length: Option<u64>,
    /// The `shape_id` of an object, or the `id` of a shape.
    pub shape_id: Option<u32>,
    pub parent_shape_id: Option<u32>,
    pub slot_size: Option<u32>,
    /// A string's `value`, a class's `name`, or a shape's `edge_name`.
    pub value: Option<Text<'a>>,
    pub real_class_name: Option<&'a [u8]>,
    pub superclass: Address,
    pub singleton: bool,
    pub shared: bool,
    pub frozen: bool,
    pub too_complex: bool,
    /// Whether something between its two ends could not be read.
    pub is_garbled: bool,
}

impl Record<'_> {
    #[inline]
    pub fn is_allocation_tracer(&self) -> bool {
        self.record_type == RecordType::Data && self.subtype == TRACER_STRUCT.as_bytes()
    }
}
