//! Reads a record in Ruby's own spelling, which is often not JSON: paths, and on some versions
//! names, are written raw. The spelling is rigid, though, so sizes come from the right end and
//! raw text ends where the next possible key begins.
//!
//! Whether a text is a record depends on its two ends alone, so every [`Detail`] sees the same
//! records.

use std::sync::LazyLock;

use memchr::arch::all::is_prefix;
use memchr::memmem::{self, Finder};

use super::cursor::Cursor;
use super::record::{Address, Detail, MAX_GENERATION, MAX_MEMSIZE, Record, RecordType};
use super::text::Text;

const FILE_KEY: &[u8; 10] = b", \"file\":\"";
static FILE_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(FILE_KEY));

/// Nearly every object ends with these flags, and comparing is quicker than searching for their start.
const OLD_OBJECT_FLAGS: &[u8; 80] =
    br#", "flags":{"wb_protected":true, "old":true, "uncollectible":true, "marked":true}"#;

/// What may follow a raw `name`, `real_class_name`, `struct` or `edge_name`.
const KEYS_AFTER_RAW_TEXT: [&[u8]; 5] = [
    b", \"references\":[",
    FILE_KEY,
    b", \"real_class_name\":\"",
    b", \"singleton\":",
    b", \"edges\":",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Whole,
    /// The object and its size are known, but something between the ends is unreadable.
    Garbled,
    NoRecord,
}

/// Fills in `record`, which must be fresh. Its references go to `references`.
#[inline(always)]
pub fn scan<'a>(
    text: &'a [u8],
    detail: Detail,
    record: &mut Record<'a>,
    references: &mut Vec<Address>,
) -> Scan {
    let mut body = Cursor(text);
    record.text = text;
    references.clear();
    let Some(has_memsize) = head(&mut body, record).and_then(|()| tail(&mut body, record)) else {
        return Scan::NoRecord;
    };
    if !has_memsize {
        return without_memsize(body, record, references);
    }
    let is_plain = matches!(
        record.record_type,
        RecordType::String
            | RecordType::Array
            | RecordType::Hash
            | RecordType::Object
            | RecordType::Struct
    );
    let read = match detail {
        Detail::Sizes if record.record_type != RecordType::Data => Some(()),
        Detail::Names if is_plain => class_and_origin(body, record),
        _ => every_key(body, record, references),
    };
    if read.is_some() { Scan::Whole } else { Scan::Garbled }
}

/// Whether `text` begins as Ruby begins a record.
pub fn is_ruby_spelling(text: &[u8]) -> bool {
    head(&mut Cursor(text), &mut Record::default()).is_some()
}

#[inline(always)]
fn head<'a>(body: &mut Cursor<'a>, record: &mut Record<'a>) -> Option<()> {
    if !body.eat(b"{\"address\":\"") {
        body.expect(b"{\"type\":\"ROOT\"")?;
        record.record_type = RecordType::Root;
        return body.0.starts_with(b", \"root\":\"").then_some(());
    }
    record.address = body.address()?;
    body.expect(b", \"type\":\"")?;
    let name = body.word()?;
    record.record_type = RecordType::from_name(name);
    if record.record_type == RecordType::Unknown && name != b"UNKNOWN" {
        record.subtype = name;
    }
    Some(())
}

/// Takes `flags`, `memsize` and `generation` off the right end. Says whether there was a `memsize`.
#[inline(always)]
fn tail(body: &mut Cursor<'_>, record: &mut Record<'_>) -> Option<bool> {
    body.eat_back(b"}").then_some(())?;
    if !body.eat_back(OLD_OBJECT_FLAGS) && body.eat_back(b"}") {
        body.0 = &body.0[..memchr::memrchr(b'{', body.0)?];
        body.eat_back(b", \"flags\":").then_some(())?;
    }
    let memsize = body.number_back(b", \"memsize\":");
    record.memsize = memsize.unwrap_or(0);
    (record.memsize <= MAX_MEMSIZE).then_some(())?;
    if let Some(generation) = body.number_back(b", \"generation\":") {
        record.generation =
            Some(u32::try_from(generation).ok().filter(|&number| number <= MAX_GENERATION)?);
    }
    Some(memsize.is_some())
}

/// Roots, free slots and zombies have no size, and Ruby 2.1 leaves out a size of 0. A line broken
/// off at a brace looks the same, so these count only if all of the text makes sense.
#[cold]
fn without_memsize<'a>(
    body: Cursor<'a>,
    record: &mut Record<'a>,
    references: &mut Vec<Address>,
) -> Scan {
    let is_whole = memmem::find(body.0, b"\"memsize\"").is_none()
        && every_key(body, record, references).is_some()
        && (record.generation.is_some() || FILE_FINDER.find(body.0).is_none());
    if is_whole { Scan::Whole } else { Scan::NoRecord }
}

#[inline(always)]
fn common_keys(body: &mut Cursor<'_>, record: &mut Record<'_>) -> Option<()> {
    if body.eat(b", \"shape_id\":") {
        record.shape_id = Some(body.number()? as u32);
    }
    if body.eat(b", \"slot_size\":") {
        record.slot_size = Some(body.number()? as u32);
    }
    if body.eat(b", \"class\":\"") {
        record.class = body.address()?;
    }
    Some(())
}

#[inline(always)]
fn class_and_origin<'a>(mut body: Cursor<'a>, record: &mut Record<'a>) -> Option<()> {
    common_keys(&mut body, record)?;
    match FILE_FINDER.find(body.0) {
        Some(start) => origin(&body.0[start + FILE_KEY.len()..], record),
        None => method_alone(body, record),
    }
}

/// A traced object can lack `file` and still have `method`.
fn method_alone<'a>(body: Cursor<'a>, record: &mut Record<'a>) -> Option<()> {
    if record.generation.is_some() { every_key(body, record, &mut Vec::new()) } else { Some(()) }
}

#[inline]
fn every_key<'a>(
    mut body: Cursor<'a>,
    record: &mut Record<'a>,
    references: &mut Vec<Address>,
) -> Option<()> {
    common_keys(&mut body, record)?;
    usual_keys(&mut body, record)?;
    loop {
        if body.eat(b", \"references\":[") {
            reference_list(&mut body, references)?;
        }
        if body.eat(FILE_KEY) {
            return origin(body.0, record);
        }
        if body.0.is_empty() {
            return Some(());
        }
        (body.eat(b", \"") || body.eat(b",\"")).then_some(())?;
        let key = body.word()?;
        body.expect(b":")?;
        if body.eat(b"\"") {
            text_value(key, &mut body, record)?;
        } else if body.eat(b"true") {
            match key {
                b"shared" => record.shared = true,
                b"frozen" => record.frozen = true,
                b"singleton" => record.singleton = true,
                b"too_complex_shape" => record.too_complex = true,
                _ => {}
            }
        } else if key == b"references" {
            body.expect(b"[")?;
            reference_list(&mut body, references)?;
        } else if !(body.eat(b"false") || body.eat(b"null")) {
            body.eat(b"-");
            let number = body.number()?;
            match key {
                b"length" | b"size" | b"bytesize" => record.length = Some(number),
                b"id" => record.shape_id = Some(number as u32),
                b"parent_id" => record.parent_shape_id = Some(number as u32),
                _ => {}
            }
        }
    }
}

/// The keys of most records, compared in place and in their usual order, which is much cheaper
/// than finding where each ends. Whatever this leaves is read key by key.
#[inline(always)]
fn usual_keys<'a>(body: &mut Cursor<'a>, record: &mut Record<'a>) -> Option<()> {
    record.frozen = body.eat(b", \"frozen\":true");
    if body.eat(b", \"length\":") || body.eat(b", \"size\":") {
        record.length = Some(body.number()?);
    }
    body.eat(b", \"embedded\":true");
    if body.eat(b", \"bytesize\":") {
        record.length = Some(body.number()?);
        if body.eat(b", \"value\":\"") {
            record.value = Some(Text::AsWritten(body.escaped_string()?));
        }
        if body.eat(b", \"encoding\":\"") {
            body.word()?;
        }
        if body.eat(b", \"coderange\":\"") {
            body.word()?;
        }
    } else if body.eat(b", \"ivars\":") {
        body.number()?;
    }
    Some(())
}

#[inline(always)]
fn text_value<'a>(key: &[u8], body: &mut Cursor<'a>, record: &mut Record<'a>) -> Option<()> {
    match key {
        b"encoding" | b"coderange" => _ = body.word()?,
        b"value" => record.value = Some(Text::AsWritten(body.escaped_string()?)),
        b"imemo_type" | b"node_type" | b"shape_type" | b"root" => record.subtype = body.word()?,
        b"struct" => record.subtype = raw_text(body)?,
        b"name" | b"edge_name" => record.value = Some(Text::AsWritten(raw_text(body)?)),
        b"real_class_name" => record.real_class_name = Some(raw_text(body)?),
        b"method" => record.method = Some(Text::AsWritten(raw_text(body)?)),
        b"superclass" => record.superclass = body.address()?,
        b"class" => record.class = body.address()?,
        _ => _ = body.escaped_string()?,
    }
    Some(())
}

fn raw_text<'a>(body: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let followed_by = |accept: &dyn Fn(&[u8]) -> bool| {
        memchr::memchr_iter(b'"', body.0).find(|&quote| accept(&body.0[quote + 1..]))
    };
    let mut length = followed_by(&|after| {
        after.is_empty() || KEYS_AFTER_RAW_TEXT.iter().any(|key| is_prefix(after, key))
    });
    // A later Ruby may put a key of its own after an ordinary name.
    let first_quote = memchr::memchr(b'"', body.0)?;
    if length != Some(first_quote)
        && body.0[first_quote..].starts_with(b"\", \"")
        && !body.0[..first_quote].ends_with(b"\\")
    {
        length = Some(first_quote);
    }
    Some(body.take_quoted(length?))
}

#[inline(always)]
fn reference_list(body: &mut Cursor<'_>, references: &mut Vec<Address>) -> Option<()> {
    let mut more = body.eat(b"\"");
    while more {
        references.push(body.address()?);
        more = body.eat(b", \"");
    }
    body.expect(b"]")
}

/// The path ends at the first quote after which only a `line` and a `method` can remain.
#[inline(always)]
fn origin<'a>(text: &'a [u8], record: &mut Record<'a>) -> Option<()> {
    let mut from = 0;
    loop {
        let quote = from + memchr::memchr(b'"', &text[from..])?;
        from = quote + 1;
        let mut rest = Cursor(&text[from..]);
        let mut line = 0;
        if rest.eat(b", \"line\":") {
            let negative = rest.eat(b"-");
            let Some(number) = rest.number() else { continue };
            // Ruby prints a negative line as unsigned.
            line = if negative { (number as i64).wrapping_neg() } else { number as i64 };
        }
        if rest.eat(b", \"method\":\"") {
            if !rest.eat_back(b"\"") {
                continue;
            }
            record.method = Some(Text::AsWritten(rest.0));
        } else if !rest.0.is_empty() {
            continue;
        }
        record.file = Some(&text[..quote]).filter(|&file| file != b"(null)");
        record.line = line;
        return Some(());
    }
}
