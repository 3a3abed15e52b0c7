//! Turns the bytes of an `ObjectSpace.dump_all` into records, for `heap` and the streaming
//! analyses to consume. `docs/reference/input.md` lists what is accepted.

mod cursor;
mod framing;
mod hex;
mod hide_strings;
mod json;
mod parser;
mod reader;
mod record;
mod redact;
mod rewrite;
mod scanner;
mod text;

#[cfg(test)]
mod tests;

pub use framing::Layout;
pub use hide_strings::{HIDDEN_PREFIX, StringHider, StringKey};
pub use parser::Visitor;
pub use reader::read;
pub use record::{Address, Detail, Record, RecordType, TRACER_STRUCT};
pub use redact::Redactor;
pub use rewrite::rewrite;
pub use text::Text;
