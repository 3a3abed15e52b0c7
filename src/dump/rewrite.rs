//! Streams a dump into another, record by record and in order.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use super::parser::Visitor;
use super::reader::read;
use super::record::{Detail, Record};
use crate::input::{Reading, Source};
use crate::util::error::Result;

struct Sink<'a> {
    out: &'a mut (dyn Write + Send),
    next_chunk: usize,
    /// Chunks that were finished before their turn.
    early: BTreeMap<usize, Vec<u8>>,
    outcome: io::Result<()>,
}

struct Copier<'a, 'b, F> {
    convert: &'a F,
    chunk: Vec<u8>,
    sink: &'a Mutex<Sink<'b>>,
}

impl<F: Fn(&Record<'_>, &mut Vec<u8>) + Sync> Visitor for Copier<'_, '_, F> {
    fn visit(&mut self, record: &Record<'_>) {
        (self.convert)(record, &mut self.chunk);
    }

    fn end_chunk(&mut self, index: usize) {
        let sink = &mut *self.sink.lock().unwrap_or_else(PoisonError::into_inner);
        sink.early.insert(index, std::mem::take(&mut self.chunk));
        while let Some(chunk) = sink.early.remove(&sink.next_chunk) {
            sink.next_chunk += 1;
            if sink.outcome.is_ok() {
                sink.outcome = sink.out.write_all(&chunk);
            }
        }
    }
}

/// `convert` appends what is to be written for a record. The inner result is that of writing.
pub fn rewrite(
    source: Source,
    detail: Detail,
    out: &mut (dyn Write + Send),
    convert: impl Fn(&Record<'_>, &mut Vec<u8>) + Sync,
) -> Result<(Reading, io::Result<()>)> {
    let sink = Mutex::new(Sink { out, next_chunk: 0, early: BTreeMap::new(), outcome: Ok(()) });
    let (_, reading) =
        read(source, detail, || Copier { convert: &convert, chunk: Vec::new(), sink: &sink })?;
    Ok((reading, sink.into_inner().unwrap_or_else(PoisonError::into_inner).outcome))
}
