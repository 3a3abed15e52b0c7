//! Chooses the reader for a profile's format, and words what goes wrong in it.

use std::io::Read;

use super::builder::Builder;
use super::bytes::{Bytes, Fault, Parsed};
use super::choice::{Choice, ReadOptions};
use super::json::Json;
use super::marshal::Marshal;
use super::model::{Problem, Profile};
use super::tokens::Tokens;
use super::{cpuprofile, folded, pprof, rbspy, speedscope, stackprof, vernier};
use crate::input::{Content, ProfileFormat, Reading, Source};
use crate::util::error::{Error, Result};

/// The profiles in one input, which is usually one. The first carries the [`Reading`] for all.
pub fn read(source: Source, options: ReadOptions, choice: &Choice) -> Result<Vec<Profile>> {
    let (path, mut reading) = (source.name.clone(), Reading::new(&source.name));
    let refuse = |problem: Problem| Error::input(&path, problem);
    let format = format_of(source.content()).map_err(|problem| refuse(problem.to_owned()))?;
    choice.check_format(format).map_err(refuse)?;
    let file = source.plain_file();
    let (mut stream, cut) = source.into_stream()?;
    let (stream, builder) = (&mut stream as &mut dyn Read, Builder::new(options, choice));
    let one =
        |profile: std::result::Result<Profile, Problem>| profile.map(|it| vec![it]).map_err(refuse);
    let mut profiles = match format {
        ProfileFormat::Folded => one(folded::read(stream, builder, &mut reading)),
        ProfileFormat::Rbspy => one(rbspy::read(stream, builder, &mut reading)),
        ProfileFormat::Vernier => one(vernier::read(stream, builder, choice.allocations)),
        ProfileFormat::Speedscope => one(speedscope::read(stream, builder)),
        ProfileFormat::Chrome => one(cpuprofile::read(stream, builder)),
        ProfileFormat::Pprof => one(pprof::read(stream, builder, choice.value.as_deref())),
        ProfileFormat::Marshal | ProfileFormat::Json | ProfileFormat::Page => {
            let bytes = match &file {
                Some(file) => Bytes::of_file(file),
                None => Bytes::new(&mut *stream),
            };
            let (profiles, is_cut) = read_stackprof(bytes, format, options)
                .map_err(|fault| explain(&path, format, fault))?;
            reading.cut = is_cut;
            if file.is_none() {
                // A checksum comes after the data, so corruption shows only at the very end.
                std::io::copy(stream, &mut std::io::sink())
                    .map_err(|error| Error::read(&path, error))?;
            }
            Ok(profiles)
        }
    }?;
    reading.cut |= cut.is_raised();
    if profiles.iter().any(|profile| profile.lacks_frames) {
        let warning = "its stacks name frames that it does not describe; those count as (unknown)";
        reading.warnings.push(warning.to_owned());
    }
    for profile in &mut profiles {
        choice.account_for(profile).map_err(refuse)?;
        profile.origin.clone_from(&path);
    }
    profiles[0].readings.push(reading);
    Ok(profiles)
}

fn format_of(content: Content) -> std::result::Result<ProfileFormat, &'static str> {
    Err(match content {
        Content::Profile(format) => return Ok(format),
        Content::Empty => "it is empty; did the profiler finish writing it?",
        Content::Unreadable(advice) => advice,
        Content::Dump => {
            "this is a heap dump, not a profile; `heapscope top` and `heapscope leaks` read those, and `export` takes one with --format parquet"
        }
        Content::Other => {
            "this is no stackprof, vernier, rbspy, pprof, speedscope, Chrome or folded profile; `heapscope profile -- COMMAND` writes one"
        }
    })
}

fn read_stackprof(
    mut bytes: Bytes<'_>,
    format: ProfileFormat,
    options: ReadOptions,
) -> Parsed<(Vec<Profile>, bool)> {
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
