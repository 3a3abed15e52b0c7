//! Chooses the reader for a profile's format, and words what goes wrong in it.

use std::io::Read;

use super::bytes::{Bytes, Fault, Parsed};
use super::json::Json;
use super::marshal::Marshal;
use super::model::Profile;
use super::tokens::Tokens;
use super::{folded, stackprof, vernier};
use crate::input::{Content, ProfileFormat, Reading, Source};
use crate::util::error::{Error, Result};

/// What costs memory for each sample, and so is read only when needed.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    pub timeline: bool,
    pub lines: bool,
}

/// The profiles in one input, which is usually one. The first carries the [`Reading`] for all.
pub fn read(source: Source, options: ReadOptions) -> Result<Vec<Profile>> {
    let (path, mut reading) = (source.name.clone(), Reading::new(&source.name));
    let refuse = |problem: String| Error::input(&path, problem);
    let format = match source.content() {
        Content::Profile(format) => format,
        Content::Empty => return Err(refuse("it is empty; did the profiler finish writing it?".into())),
        Content::Unreadable(advice) => return Err(refuse(advice.into())),
        Content::Dump => return Err(refuse("this is a heap dump, not a profile; `heapscope top` and `heapscope leaks` read those, and `export` takes one with --format parquet".into())),
        Content::Other => return Err(refuse("this is no stackprof, vernier or folded profile; `StackProf.run(raw: true, out: \"x.dump\") { … }` writes one".into())),
    };
    let (mut stream, cut) = source.into_stream();
    let unreadable = |error| Error::read(&path, error);
    let mut profiles = match format {
        ProfileFormat::Folded => {
            vec![folded::read(&mut stream, options, &mut reading).map_err(unreadable)?]
        }
        ProfileFormat::Vernier => {
            let profile = vernier::read(&mut stream, options);
            vec![profile.map_err(|problem| refuse(format!("{problem}; is the file whole?")))?]
        }
        _ => {
            let (profiles, is_cut) = read_stackprof(&mut stream, format, options)
                .map_err(|fault| explain(&path, format, fault))?;
            reading.cut = is_cut;
            // A checksum comes after the data, so corruption shows only at the very end.
            std::io::copy(&mut stream, &mut std::io::sink()).map_err(unreadable)?;
            profiles
        }
    };
    reading.cut |= cut.is_raised();
    profiles.iter_mut().for_each(|profile| profile.origin.clone_from(&reading.path));
    profiles[0].readings.push(reading);
    Ok(profiles)
}

fn read_stackprof(
    stream: &mut dyn Read,
    format: ProfileFormat,
    options: ReadOptions,
) -> Parsed<(Vec<Profile>, bool)> {
    let mut bytes = Bytes::new(stream);
    if format == ProfileFormat::Marshal {
        return read_all(&mut Marshal::new(bytes), options);
    }
    if format == ProfileFormat::Page {
        bytes.skip_past(b"var graph = ")?;
        return stackprof::read(&mut Json(bytes), options);
    }
    read_all(&mut Json(bytes), options)
}

/// Profiles that were written one after another into one file are all read.
fn read_all<'a, T: Tokens<'a>>(
    tokens: &mut T,
    options: ReadOptions,
) -> Parsed<(Vec<Profile>, bool)> {
    let mut profiles = Vec::new();
    while tokens.begin_document()? {
        match stackprof::read(tokens, options) {
            Ok((more, false)) => profiles.extend(more),
            Ok((more, true)) => return Ok((profiles.into_iter().chain(more).collect(), true)),
            Err(Fault::Cut) if !profiles.is_empty() => return Ok((profiles, true)),
            Err(fault) => return Err(fault),
        }
    }
    if profiles.is_empty() { Err(Fault::Cut) } else { Ok((profiles, false)) }
}

fn explain(path: &str, format: ProfileFormat, fault: Fault) -> Error {
    let problem = match fault {
        Fault::Read(error) => return Error::read(path, error),
        Fault::Cut if format == ProfileFormat::Page => {
            "this page has no whole profile in it; save rack-mini-profiler's ?pp=flamegraph page as HTML only"
        }
        Fault::Cut => {
            "the profile ends before its first frame; was the process killed, or the disk full?"
        }
        Fault::Malformed { offset, problem } => {
            let how = if format == ProfileFormat::Marshal { ", in binary mode," } else { "" };
            let advice = format!("was it written by stackprof{how} and copied unchanged?");
            return Error::input(path, format!("at byte {offset}, {problem}; {advice}"));
        }
    };
    Error::input(path, problem)
}
