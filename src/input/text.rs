//! Reads small text files that people edit, such as the configuration.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::source::Source;
use crate::util::error::{Error, Result};

const MAX_BYTES: u64 = 64 << 20;

/// With `\n` line ends and no byte order mark, however it was saved.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.to_string_lossy();
    let (stream, _) = Source::open(path, Arc::new(|_| {}))?.into_stream()?;
    let mut bytes = Vec::new();
    stream.take(MAX_BYTES).read_to_end(&mut bytes).map_err(|error| Error::read(&name, error))?;
    if bytes.len() as u64 == MAX_BYTES {
        return Err(Error::input(&name, "it is over 64 MB; is this the right file?"));
    }
    // What is not UTF-8 was most likely saved by an editor on Windows.
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|error| encoding_rs::WINDOWS_1252.decode(error.as_bytes()).0.into_owned());
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
