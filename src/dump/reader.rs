//! Streams a whole dump through one visitor per thread.

use super::framing::Layout;
use super::parser::{ChunkReport, Parser, Visitor};
use super::record::Detail;
use crate::input::{Content, Reading, Source};
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

/// One dump's roots stand together, so `vm` roots further apart than this belong to two dumps.
const MAX_ROOT_LINES: u64 = 100;

pub fn read<V: Visitor>(
    source: Source,
    detail: Detail,
    new_visitor: impl Fn() -> V + Sync,
) -> Result<(Vec<V>, Reading)> {
    let path = source.name.clone();
    refuse_other_content(&source)?;
    let layout = Layout::detect(source.head());
    let (workers, cut) = source.for_each_chunk(
        &layout,
        || (Parser::new(new_visitor(), detail), Vec::new()),
        |(parser, reports), index, chunk| {
            reports.push((index, parser.parse(chunk, layout)));
            parser.visitor.end_chunk(index);
        },
    )?;
    let (parsers, reports): (Vec<_>, Vec<_>) = workers.into_iter().unzip();
    let mut reports: Vec<(usize, ChunkReport)> = reports.into_iter().flatten().collect();
    reports.order_by_key(|&(index, _)| index);
    if !reports.iter().any(|(_, report)| report.has_records) {
        let problem = "found no heap dump record; a dump is what this Ruby code writes:\n  \
             require \"objspace\"; File.open(\"dump.json\", \"w\") { |io| ObjectSpace.dump_all(output: io) }";
        return Err(Error::input(&path, problem));
    }
    let reading = sum_up(Reading { cut, ..Reading::new(&path) }, reports)?;
    Ok((parsers.into_iter().map(|parser| parser.visitor).collect(), reading))
}

fn refuse_other_content(source: &Source) -> Result<()> {
    let problem = match source.content() {
        Content::Dump | Content::Other => return Ok(()),
        Content::Empty => "it is empty; was the dump written to the end, and its file closed?",
        Content::Profile(_) => {
            "this is a profile, not a heap dump; `heapscope top` and `heapscope flame` are the commands for profiles"
        }
        Content::Unreadable(advice) => advice,
    };
    Err(Error::input(&source.name, problem))
}

/// Adds the chunks' reports, which are in order, to `reading`, with lines counted from the file's start.
/// A file with two dumps is refused, since every total would count objects twice.
fn sum_up(mut reading: Reading, reports: Vec<(usize, ChunkReport)>) -> Result<Reading> {
    let (mut line, mut last_skipped, mut vm_roots) = (1, None, None);
    for (_, report) in reports {
        reading.cut |= report.cut;
        // A chunk can begin in the middle of a line that the one before it has counted.
        let repeated =
            usize::from(report.first_skipped.first() == Some(&0) && last_skipped == Some(line));
        reading.skipped_lines += report.skipped_lines - repeated as u64;
        reading
            .first_skipped
            .extend(report.first_skipped[repeated..].iter().map(|offset| line + offset));
        reading.first_skipped.truncate(Reading::NAMED_LINES);
        last_skipped = report.last_skipped.map(|offset| line + offset).or(last_skipped);
        if let Some((first, last)) = report.vm_roots {
            vm_roots = Some((vm_roots.map_or(line + first, |(first, _)| first), line + last));
        }
        line += report.newlines;
    }
    if let Some((_, last)) = vm_roots.filter(|(first, last)| last - first > MAX_ROOT_LINES) {
        let problem = format!(
            "another dump begins at line {last}; write each dump to a file of its own, or split this one there, as `csplit FILE {last}` does"
        );
        return Err(Error::input(&reading.path, problem));
    }
    Ok(reading)
}
