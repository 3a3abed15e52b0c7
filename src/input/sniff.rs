//! Tells kinds of input apart by their first bytes.

use memchr::memmem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Empty,
    Profile,
    /// Something heapscope does not read, and what to do about it.
    Unreadable(&'static str),
    /// A heap dump, or nothing known: only reading it all can tell.
    Other,
}

pub fn content(head: &[u8]) -> Content {
    let has = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    match head {
        [] => Content::Empty,
        [4, 8, ..] => Content::Profile,
        [b'P', b'K', 3, 4, ..] => {
            Content::Unreadable("it is a zip archive; try `unzip -p FILE | heapscope COMMAND -`")
        }
        [0xFD, b'7', b'z', b'X', b'Z', ..] => {
            Content::Unreadable("it is compressed with xz; try `xz -dc FILE | heapscope COMMAND -`")
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => Content::Unreadable(
            "it is compressed with bzip2; try `bzip2 -dc FILE | heapscope COMMAND -`",
        ),
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Content::Unreadable(
            "it is UTF-32; try `iconv -f UTF-32 -t UTF-8 FILE | heapscope COMMAND -`",
        ),
        _ if head.get(257..262) == Some(b"ustar") => {
            Content::Unreadable("it is a tar archive; try `tar -xOf FILE | heapscope COMMAND -`")
        }
        _ if has("\"address\"") || has("\"ROOT\"") => Content::Other,
        _ if has("\"frames\"") || (has("\"mode\"") && has("\"interval\"")) => Content::Profile,
        _ => Content::Other,
    }
}
