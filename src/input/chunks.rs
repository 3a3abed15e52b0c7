//! Hands an input to all threads in chunks of whole records, with a few chunks in memory at a time.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::decode::CutFlag;
use super::frames::Frame;
use super::framing::{BOUNDARY_CONTEXT, Framing, MAX_RECORD_BYTES};
use super::source::{Body, FileRange, Source};
use crate::util::error::{Error, Result};

/// Read past a chunk's nominal end in the same call, where its last record nearly always ends.
const OVERHANG_BYTES: usize = 4096;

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
            Body::File(range, progress) => {
                share_file(&range, chunk_bytes, framing, new_worker, |worker, index, chunk| {
                    work(worker, index, chunk);
                    progress(chunk.len() as u64);
                })
            }
            Body::Stream(stream) => share_stream(stream, chunk_bytes, framing, new_worker, work),
            Body::Frames(stream) => share_frames(stream, &self.cut, new_worker, work),
        };
        let workers = workers.map_err(|error| Error::read(&self.name, error))?;
        Ok((workers, self.cut.is_raised()))
    }
}

fn on_every_thread<T: Send>(job: impl Fn() -> T + Sync) -> Vec<T> {
    (0..rayon::current_num_threads()).into_par_iter().with_max_len(1).map(|_| job()).collect()
}

/// Each thread takes the next chunk's number, and reads that chunk from the file itself.
fn share_file<W: Send>(
    file: &FileRange,
    chunk_bytes: usize,
    framing: &impl Framing,
    new_worker: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, usize, &[u8]) + Sync,
) -> io::Result<Vec<W>> {
    let (next, count) = (AtomicU64::new(0), (file.end - file.start).div_ceil(chunk_bytes as u64));
    let workers = on_every_thread(|| {
        let (mut worker, mut buffer) = (new_worker(), Buffer::default());
        while let Some(index) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&it| it < count)
        {
            let chunk = read_chunk(file.clone(), index, chunk_bytes, framing, &mut buffer);
            // After an error, the other threads find no chunk left.
            let chunk = chunk.inspect_err(|_| next.store(count, Ordering::Relaxed))?;
            work(&mut worker, index as usize, chunk);
        }
        Ok(worker)
    });
    workers.into_iter().collect()
}

/// Threads take turns to read a frame, and each decompresses its own.
fn share_frames<W: Send>(
    stream: Box<dyn Read + Send>,
    cut: &CutFlag,
    new_worker: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, usize, &[u8]) + Sync,
) -> io::Result<Vec<W>> {
    let shared = Mutex::new((stream, 0..));
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let take_next = |frame: &mut Frame| -> io::Result<Option<usize>> {
        let (stream, numbers) = &mut *lock();
        let is_read =
            frame.read_next(stream, cut).inspect_err(|_| *stream = Box::new(io::empty()))?;
        Ok(numbers.next().filter(|_| is_read))
    };
    let workers = on_every_thread(|| {
        let (mut worker, mut frame) = (new_worker(), Frame::new()?);
        while let Some(index) = take_next(&mut frame)? {
            let chunk = frame.decompress().inspect_err(|_| lock().0 = Box::new(io::empty()))?;
            work(&mut worker, index, chunk);
        }
        Ok(worker)
    });
    workers.into_iter().collect()
}

/// One thread does nothing but read, because decompression is the slow part and must never wait for parsing.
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
                buffer.restart(chunk_bytes);
                buffer.fill_to(carried.len(), &mut carried.as_slice())?;
                buffer.fill_to(chunk_bytes + OVERHANG_BYTES, &mut stream)?;
                let end = buffer.extend_to_record_start(chunk_bytes, framing, &mut stream)?;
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

/// The records that start in the `index`th stretch of `chunk_bytes` of the file.
fn read_chunk<'b>(
    mut file: FileRange,
    index: u64,
    chunk_bytes: usize,
    framing: &impl Framing,
    buffer: &'b mut Buffer,
) -> io::Result<&'b [u8]> {
    let offset = index * chunk_bytes as u64;
    let lead = offset.min(BOUNDARY_CONTEXT as u64) as usize;
    file.start += offset - lead as u64;
    let stretch_end = lead + chunk_bytes;
    buffer.restart(chunk_bytes);
    buffer.fill_to(stretch_end + OVERHANG_BYTES, &mut file)?;
    let first = if index == 0 { Some(0) } else { framing.next_start(buffer.bytes(), lead) };
    let Some(first) = first.filter(|&first| first < stretch_end) else { return Ok(&[]) };
    let end = buffer.extend_to_record_start(stretch_end, framing, &mut file)?;
    Ok(&buffer.bytes()[first..end])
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
    fn fill_to(&mut self, length: usize, input: &mut impl Read) -> io::Result<()> {
        if self.storage.len() < length {
            self.storage.try_reserve_exact(length - self.storage.len()).map_err(|_| {
                io::Error::other("a record does not fit in memory; is this the right file?")
            })?;
            self.storage.resize(length, 0);
        }
        while self.filled < length {
            match input.read(&mut self.storage[self.filled..length]) {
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
        input: &mut impl Read,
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
            self.fill_to(held + (overhang / 4).max(OVERHANG_BYTES), input)?;
            if self.filled == held {
                return Ok(held);
            }
            unsearched = held.saturating_sub(BOUNDARY_CONTEXT).max(from);
        }
    }
}
