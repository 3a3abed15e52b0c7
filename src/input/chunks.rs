//! Hands an input to all threads in chunks of whole records, with a few chunks in memory at a time.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::source::{Body, Source};
use crate::util::error::{Error, Result};

/// How far a [`Framing`] may look to either side of a boundary. Two threads that see different
/// windows of a file must agree on where a record starts.
pub const BOUNDARY_CONTEXT: usize = 256;

/// Read past a chunk's nominal end in the same call, where its last record nearly always ends.
const OVERHANG_BYTES: usize = 4096;

/// An array of 50 million references, or a string of 1 GiB.
const MAX_RECORD_BYTES: usize = 1 << 30;

pub trait Framing: Sync {
    /// The first offset, `from` or later, at which a record starts.
    fn next_start(&self, bytes: &[u8], from: usize) -> Option<usize>;
}

impl Source {
    /// Calls `work` with each chunk and its number. Numbers count from 0 without gaps, and a
    /// chunk may be empty. Returns each thread's worker, and whether compressed data ended early.
    pub fn for_each_chunk<W: Send>(
        self,
        framing: &impl Framing,
        new_worker: impl Fn() -> W + Sync,
        work: impl Fn(&mut W, usize, &[u8]) + Sync,
    ) -> Result<(Vec<W>, bool)> {
        let chunk_bytes = self.chunk_bytes;
        let workers = match self.body {
            Body::File { file, start, end, progress } => {
                let next = AtomicU64::new(0);
                let region = Region { file: &file, start, end, chunk_bytes };
                on_every_thread(|| {
                    let (mut worker, mut buffer) = (new_worker(), Buffer::default());
                    loop {
                        let index = next.fetch_add(1, Ordering::Relaxed);
                        let Some(chunk) =
                            region.chunk(index, framing, &mut buffer).inspect_err(|_| {
                                next.store(region.chunk_count(), Ordering::Relaxed);
                            })?
                        else {
                            return Ok(worker);
                        };
                        work(&mut worker, index as usize, chunk);
                        progress(chunk.len() as u64);
                    }
                })
                .into_iter()
                .collect()
            }
            Body::Stream(stream) => share_stream(stream, chunk_bytes, framing, new_worker, work),
        };
        let workers = workers.map_err(|error| Error::read(&self.name, error))?;
        Ok((workers, self.cut.is_raised()))
    }
}

fn on_every_thread<T: Send>(job: impl Fn() -> T + Sync) -> Vec<T> {
    (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).map(|_| job()).collect()
}

/// One thread only reads, because decompression is the slow part and must never wait for parsing.
fn share_stream<W: Send>(
    mut stream: Box<dyn Read + Send>,
    chunk_bytes: usize,
    framing: &impl Framing,
    new_worker: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, usize, &[u8]) + Sync,
) -> io::Result<Vec<W>> {
    let (send_full, full) = mpsc::channel::<(usize, Buffer)>();
    let (send_free, free) = mpsc::channel::<Buffer>();
    for _ in 0..rayon::current_num_threads() + 2 {
        let _ = send_free.send(Buffer::default());
    }
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || -> io::Result<()> {
            let mut carried = Vec::new();
            for (index, mut buffer) in free.iter().enumerate() {
                let mut read = |into: &mut [u8]| stream.read(into);
                buffer.restart(chunk_bytes);
                buffer.fill_to(carried.len(), &mut |into| carried.as_slice().read(into))?;
                buffer.fill_to(chunk_bytes + OVERHANG_BYTES, &mut read)?;
                let end = buffer.extend_to_record_start(chunk_bytes, framing, &mut read)?;
                carried.clear();
                carried.extend_from_slice(&buffer.bytes()[end..]);
                buffer.filled = end;
                if send_full.send((index, buffer)).is_err() || carried.is_empty() {
                    break;
                }
            }
            Ok(())
        });
        // Moved here so that a panic in `work` drops it, which lets the reader end.
        let (send_free, full) = (send_free, Mutex::new(full));
        let next = || full.lock().unwrap_or_else(PoisonError::into_inner).recv();
        let workers = on_every_thread(|| {
            let mut worker = new_worker();
            while let Ok((index, buffer)) = next() {
                work(&mut worker, index, buffer.bytes());
                let _ = send_free.send(buffer);
            }
            worker
        });
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(workers)
    })
}

struct Region<'a> {
    file: &'a File,
    start: u64,
    end: u64,
    chunk_bytes: usize,
}

impl Region<'_> {
    fn chunk_count(&self) -> u64 {
        (self.end - self.start).div_ceil(self.chunk_bytes as u64)
    }

    /// The records that start in the `index`th stretch of the file.
    fn chunk<'b>(
        &self,
        index: u64,
        framing: &impl Framing,
        buffer: &'b mut Buffer,
    ) -> io::Result<Option<&'b [u8]>> {
        if index >= self.chunk_count() {
            return Ok(None);
        }
        let offset = index * self.chunk_bytes as u64;
        let lead = offset.min(BOUNDARY_CONTEXT as u64) as usize;
        let mut position = self.start + offset - lead as u64;
        let mut read = |into: &mut [u8]| {
            let wanted = (self.end - position).min(into.len() as u64) as usize;
            let count = self.file.read_at(&mut into[..wanted], position)?;
            if count == 0 && wanted > 0 {
                return Err(io::Error::other(
                    "it shrank while being read; wait until it is fully written",
                ));
            }
            position += count as u64;
            Ok(count)
        };
        let stretch_end = lead + self.chunk_bytes;
        buffer.restart(self.chunk_bytes);
        buffer.fill_to(stretch_end + OVERHANG_BYTES, &mut read)?;
        let first = if index == 0 { Some(0) } else { framing.next_start(buffer.bytes(), lead) };
        let Some(first) = first.filter(|&first| first < stretch_end) else {
            return Ok(Some(&[]));
        };
        let end = buffer.extend_to_record_start(stretch_end, framing, &mut read)?;
        Ok(Some(&buffer.bytes()[first..end]))
    }
}

/// Keeps its storage initialised between uses, so that refilling it costs only the read.
#[derive(Default)]
struct Buffer {
    storage: Vec<u8>,
    filled: usize,
}

impl Buffer {
    fn bytes(&self) -> &[u8] {
        &self.storage[..self.filled]
    }

    /// Empties the buffer, and gives back what one huge record made it take.
    fn restart(&mut self, chunk_bytes: usize) {
        self.filled = 0;
        if self.storage.len() > 4 * (chunk_bytes + OVERHANG_BYTES) {
            self.storage = Vec::new();
        }
    }

    /// Reads until `length` bytes are held or the input ends.
    fn fill_to(
        &mut self,
        length: usize,
        read: &mut impl FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        if self.storage.len() < length {
            self.storage.try_reserve_exact(length - self.storage.len()).map_err(|_| {
                io::Error::other("a record does not fit in memory; is this the right file?")
            })?;
            self.storage.resize(length, 0);
        }
        while self.filled < length {
            match read(&mut self.storage[self.filled..length]) {
                Ok(0) => break,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Reads on to the first record start at `from` or later, or else to the end of the input.
    fn extend_to_record_start(
        &mut self,
        from: usize,
        framing: &impl Framing,
        read: &mut impl FnMut(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut unsearched = from;
        loop {
            let held = self.filled;
            if let Some(start) = framing.next_start(self.bytes(), unsearched.min(held)) {
                return Ok(start);
            }
            let overhang = held.saturating_sub(from);
            if overhang > MAX_RECORD_BYTES {
                return Err(io::Error::other(
                    "no record ends within 1 GiB; is this the right file?",
                ));
            }
            self.fill_to(held + (overhang / 4).max(OVERHANG_BYTES), read)?;
            if self.filled == held {
                return Ok(held);
            }
            unsearched = held.saturating_sub(BOUNDARY_CONTEXT).max(from);
        }
    }
}
