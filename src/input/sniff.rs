//! Tells kinds of input apart by their first bytes.

use memchr::memmem;

use super::protobuf::is_pprof;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Empty,
    Dump,
    Profile(ProfileFormat),
    /// Something heapscope does not read, and what to do about it.
    Unreadable(&'static str),
    /// Nothing known so far, though a heap dump may follow a long log.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProfileFormat {
    Marshal,
    Json,
    /// rack-mini-profiler's HTML.
    Page,
    Vernier,
    Folded,
    Speedscope,
    /// Chrome's `.cpuprofile`.
    Chrome,
    Rbspy,
    Pprof,
}

pub fn content(head: &[u8]) -> Content {
    let has = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    let has_key = |name| has_json_key(head, name);
    let is_html = head.trim_ascii_start().get(..5).is_some_and(|start| {
        start.eq_ignore_ascii_case(b"<!doc") || start.eq_ignore_ascii_case(b"<html")
    });
    match head {
        [] => Content::Empty,
        [4, 8, ..] => Content::Profile(ProfileFormat::Marshal),
        _ if head.starts_with(b"rbspy0") => Content::Profile(ProfileFormat::Rbspy),
        _ if is_pprof(head) => Content::Profile(ProfileFormat::Pprof),
        _ if let Some(advice) = advice_to_convert(head) => Content::Unreadable(advice),
        _ if is_html || has("var graph = {") && !has_key("memsize") => {
            Content::Profile(ProfileFormat::Page)
        }
        _ if has_key("memsize") && has_key("address") || has("\"ROOT\"") && has_key("root") => {
            Content::Dump
        }
        _ if has_key("stackTable") || has("\"Ruby/Vernier\"") => {
            Content::Profile(ProfileFormat::Vernier)
        }
        _ if has("speedscope.app/file-format-schema") => {
            Content::Profile(ProfileFormat::Speedscope)
        }
        _ if has_key("mode") && has_key("interval") => Content::Profile(ProfileFormat::Json),
        _ if has_key("shared") && has_key("frames")
            || has_key("profiles") && has_key("endValue") =>
        {
            Content::Profile(ProfileFormat::Speedscope)
        }
        _ if has_key("nodes") && has_key("callFrame") => Content::Profile(ProfileFormat::Chrome),
        _ if has_key("frames") => Content::Profile(ProfileFormat::Json),
        _ if is_folded(head) => Content::Profile(ProfileFormat::Folded),
        _ => Content::Other,
    }
}

/// For an archive or an encoding that heapscope does not read, the command that converts it.
fn advice_to_convert(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; try `unzip -p FILE | heapscope COMMAND -`",
        [0xFD, b'7', b'z', b'X', b'Z', ..] => {
            "it is compressed with xz; try `xz -dc FILE | heapscope COMMAND -`"
        }
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            "it is compressed with bzip2; try `bzip2 -dc FILE | heapscope COMMAND -`"
        }
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => {
            "it is UTF-32; try `iconv -f UTF-32 -t UTF-8 FILE | heapscope COMMAND -`"
        }
        _ if head.get(257..262) == Some(b"ustar") => {
            "it is a tar archive; try `tar -xOf FILE | heapscope COMMAND -`"
        }
        _ => return None,
    })
}

fn has_json_key(head: &[u8], name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    let is_key = |at: usize| head[at + quoted.len()..].trim_ascii_start().starts_with(b":");
    memmem::find_iter(head, &quoted).any(is_key)
}

/// Text is taken for folded stacks if most lines end in a count, and some of those have a `;`.
fn is_folded(head: &[u8]) -> bool {
    let lines = head
        .split(|&byte| matches!(byte, b'\n' | b'\r'))
        .filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"# "));
    let stacks = || lines.clone().filter_map(split_folded);
    2 * stacks().count() >= lines.clone().count()
        && stacks().any(|(stack, _)| stack.contains(&b';'))
}

/// The frames and the count of `root;caller;leaf 12`. A fraction is dropped.
pub fn split_folded(line: &[u8]) -> Option<(&[u8], u64)> {
    let line = line.trim_ascii();
    let gap = line.iter().rposition(|byte| matches!(byte, b' ' | b'\t'))?;
    let count = std::str::from_utf8(&line[gap + 1..]).ok()?;
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let count = whole
        .parse()
        .ok()
        .filter(|&count| count < 1 << 48 && fraction.bytes().all(|it| it.is_ascii_digit()))?;
    Some((line[..gap].trim_ascii_end(), count))
}
