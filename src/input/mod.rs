//! Opens files and pipes, undoes compression and UTF-16, and cuts the bytes into chunks at
//! record ends. It knows nothing of what a record means.

mod attachment;
mod chunks;
mod decode;
mod encode;
mod extent;
mod frames;
mod framing;
mod lines;
mod protobuf;
mod sniff;
mod source;
mod text;

pub use attachment::write_attachment;
pub use encode::compressed_as_named;
pub use extent::write_extent;
pub use frames::write_frames;
pub use framing::{BOUNDARY_CONTEXT, Framing};
pub use lines::{Line, for_each_line, try_for_each_line};
pub use sniff::{Content, ProfileFormat, split_folded};
pub use source::{PlainFile, Progress, Reading, Source};
pub use text::read_text;
