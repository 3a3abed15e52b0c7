//! Finds the records of one chunk, and counts the lines that are not records.

use memchr::{memchr_iter, memmem};

use super::framing::Layout;
use super::json::JsonRecord;
use super::record::{Address, Detail, Record, RecordType};
use super::scanner::{Scan, is_ruby_spelling, scan};
use crate::input::{Framing, Reading};

/// Receives the records that one thread reads. Which chunks a thread gets differs from run to run.
pub trait Visitor: Send {
    fn visit(&mut self, record: &Record<'_>);

    /// The records since the last call were chunk number `index` of the dump.
    fn end_chunk(&mut self, _index: usize) {}
}

/// What was found in one chunk besides records. Line numbers count from 0 at the start of the chunk.
#[derive(Default)]
pub struct ChunkReport {
    pub newlines: u64,
    pub has_records: bool,
    pub cut: bool,
    pub skipped_lines: u64,
    pub first_skipped: Vec<u64>,
    pub last_skipped: Option<u64>,
    /// Lines of the first and last `vm` root, with which each dump begins.
    pub vm_roots: Option<(u64, u64)>,
}

pub struct Parser<V> {
    pub visitor: V,
    detail: Detail,
    references: Vec<Address>,
    report: ChunkReport,
}

impl<V: Visitor> Parser<V> {
    pub fn new(visitor: V, detail: Detail) -> Self {
        Self { visitor, detail, references: Vec::new(), report: ChunkReport::default() }
    }

    pub fn parse(&mut self, chunk: &[u8], layout: Layout) -> ChunkReport {
        match layout {
            Layout::Lines => self.lines(chunk),
            Layout::Loose => self.loose(chunk),
        }
        std::mem::take(&mut self.report)
    }

    fn lines(&mut self, mut rest: &[u8]) {
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            let line = &rest[..end];
            if self.ruby_record(line.strip_suffix(b"\r").unwrap_or(line)) {
                self.report.newlines += u64::from(end < rest.len());
                rest = rest.get(end + 1..).unwrap_or_default();
            } else {
                let (stretch, after) =
                    rest.split_at(Layout::Lines.next_start(rest, 1).unwrap_or(rest.len()));
                let used = self.ruby_record_over_lines(stretch).unwrap_or(0);
                self.loose(&stretch[used..]);
                rest = after;
            }
        }
    }

    #[inline(always)]
    fn ruby_record(&mut self, text: &[u8]) -> bool {
        let mut record = Record::default();
        match scan(text, self.detail, &mut record, &mut self.references) {
            Scan::NoRecord => return false,
            Scan::Garbled => {
                record.is_garbled = true;
                self.report.skip_line();
            }
            Scan::Whole => {}
        }
        record.references = &self.references;
        self.report.note(&record);
        self.visitor.visit(&record);
        true
    }

    /// Reads a record that an unescaped newline in a name has spread over several lines, by trying
    /// each line end as its end. Returns its length.
    #[cold]
    fn ruby_record_over_lines(&mut self, stretch: &[u8]) -> Option<usize> {
        /// Each try may read all the text before it, so their number is bounded.
        const MAX_POSSIBLE_ENDS: usize = 64;
        if !is_ruby_spelling(stretch) {
            return None;
        }
        let line_ends = memchr_iter(b'\n', stretch).chain([stretch.len()]);
        let candidates = line_ends.filter_map(|end| {
            let padding = stretch[..end]
                .iter()
                .rev()
                .take_while(|&&byte| byte != b'\n' && is_punctuation(byte));
            let text = &stretch[..end - padding.count()];
            text.ends_with(b"}").then_some((text, stretch[..end].ends_with(b"\r")))
        });
        let (text, _) = candidates.take(MAX_POSSIBLE_ENDS).find(|&(text, is_crlf)| {
            // Converting the file to CRLF also converted the newlines inside names.
            if is_crlf {
                self.ruby_record(&without_carriage_returns(text))
            } else {
                self.ruby_record(text)
            }
        })?;
        self.report.count_newlines(text);
        Some(text.len())
    }

    #[inline(never)]
    fn loose(&mut self, text: &[u8]) {
        let mut start = Layout::Loose.next_start(text, 0).unwrap_or(text.len());
        self.skip(&text[..start]);
        while start < text.len() {
            let end = Layout::Loose.next_start(text, start + 1).unwrap_or(text.len());
            let stretch = &text[start..end];
            let used = self.ruby_record_over_lines(stretch).or_else(|| self.json_record(stretch));
            self.skip(&stretch[used.unwrap_or(0)..]);
            start = end;
        }
    }

    fn json_record(&mut self, stretch: &[u8]) -> Option<usize> {
        let (json, length) = JsonRecord::parse(stretch)?;
        let record = json.as_record(&stretch[..length])?;
        self.report.note(&record);
        self.visitor.visit(&record);
        self.report.count_newlines(record.text);
        Some(length)
    }

    fn skip(&mut self, text: &[u8]) {
        let start = text.iter().take_while(|&&byte| is_punctuation(byte)).count();
        self.report.cut |= is_broken_record(&text[start..]);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if !line.iter().all(|&byte| is_punctuation(byte)) {
                self.report.skip_line();
            }
            self.report.newlines += u64::from(line.ends_with(b"\n"));
        }
    }
}

impl ChunkReport {
    #[inline(always)]
    fn note(&mut self, record: &Record<'_>) {
        self.has_records = true;
        if record.record_type == RecordType::Root && record.subtype == b"vm" {
            self.vm_roots =
                Some((self.vm_roots.map_or(self.newlines, |(first, _)| first), self.newlines));
        }
    }

    fn count_newlines(&mut self, text: &[u8]) {
        self.newlines += memchr_iter(b'\n', text).count() as u64;
    }

    #[cold]
    fn skip_line(&mut self) {
        if self.last_skipped.replace(self.newlines) != Some(self.newlines) {
            self.skipped_lines += 1;
            if self.first_skipped.len() < Reading::NAMED_LINES {
                self.first_skipped.push(self.newlines);
            }
        }
    }
}

/// What may stand between records: white space, and the syntax of an array around them.
fn is_punctuation(byte: u8) -> bool {
    byte.is_ascii_whitespace() || matches!(byte, b',' | b'[' | b']')
}

/// Tells the remains of a record from a log line that is merely in the way.
fn is_broken_record(text: &[u8]) -> bool {
    let has = |part: &[u8]| memmem::find(text, part).is_some();
    let is_unclosed = text.starts_with(b"{") && !has(b"}");
    is_unclosed || has(b"\"memsize\"") || has(b"\"references\"") || has(b"{\"address\"")
}

fn without_carriage_returns(text: &[u8]) -> Vec<u8> {
    let is_before_newline = |index: usize| text[index..].starts_with(b"\r\n");
    (0..text.len()).filter(|&index| !is_before_newline(index)).map(|index| text[index]).collect()
}
