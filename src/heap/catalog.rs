//! What many objects have in common, stored once: where they were made, and what they are.

use std::sync::Arc;

use super::classes::Classes;
use super::ids::{FileId, KindId, OriginId, PerId};
use super::shapes::Shapes;
use crate::dump::{Address, RecordType, TRACER_STRUCT};
use crate::ruby::SourceFile;

pub const TRACER_LABEL: &str = "(allocation tracer: profiling overhead)";

/// Ids follow the order of the values, so they do not depend on which thread read what.
pub struct Catalog {
    pub files: PerId<FileId, Arc<SourceFile>>,
    pub origins: PerId<OriginId, Origin>,
    pub kinds: PerId<KindId, Kind>,
    pub classes: Classes,
    pub shapes: Shapes,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub traced: bool,
    pub file: Option<FileId>,
    pub line: i64,
    pub method: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub record_type: RecordType,
    pub subtype: Arc<str>,
    pub class: Address,
    pub slot_size: Option<u32>,
    /// Kept only where it names instance variables.
    pub shape_id: Option<u32>,
    pub shared: bool,
    pub frozen: bool,
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub file: Arc<SourceFile>,
    pub line: i64,
}

impl std::fmt::Display for Site {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file.shown, self.line)
    }
}

impl Kind {
    pub fn is_allocation_tracer(&self) -> bool {
        self.record_type == RecordType::Data && &*self.subtype == TRACER_STRUCT
    }

    /// `STRING`, or with what tells VM internals apart, `IMEMO iseq` and `DATA proc`.
    pub fn type_name(&self) -> String {
        match (self.record_type, &*self.subtype) {
            _ if self.is_allocation_tracer() => TRACER_LABEL.to_owned(),
            (record_type, "") => record_type.name().to_owned(),
            (RecordType::Unknown, name) => name.to_owned(),
            (record_type, subtype) => format!("{} {subtype}", record_type.name()),
        }
    }
}

impl Catalog {
    pub fn is_traced(&self) -> bool {
        self.origins.values().any(|origin| origin.traced)
    }

    pub fn site(&self, origin: &Origin) -> Option<Site> {
        origin.file.map(|file| Site { file: Arc::clone(&self.files[file]), line: origin.line })
    }

    /// The class as Ruby's `object.class` would name it; the type for what has no class.
    pub fn class_name(&self, kind: &Kind) -> String {
        let core_class = match kind.record_type {
            RecordType::Class => return "Class".to_owned(),
            RecordType::Iclass => return kind.type_name(),
            RecordType::String => Some("String"),
            RecordType::Array => Some("Array"),
            RecordType::Hash => Some("Hash"),
            RecordType::Module => Some("Module"),
            RecordType::Symbol => Some("Symbol"),
            RecordType::Regexp => Some("Regexp"),
            _ => None,
        };
        match (self.classes.real_name(kind.class), core_class) {
            // C code wraps its private data in a plain Object.
            (Some(name), _) if name == "Object" && kind.record_type == RecordType::Data => {
                kind.type_name()
            }
            (Some(name), _) => name,
            (None, Some(core)) if kind.class == Address::NONE => format!("{core} (internal)"),
            (None, Some(core)) => format!("{core} (class not in dump)"),
            (None, None) if kind.class == Address::NONE || !kind.subtype.is_empty() => {
                kind.type_name()
            }
            (None, None) => format!("{} (class {} not in dump)", kind.type_name(), kind.class),
        }
    }
}
