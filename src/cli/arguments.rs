//! Flags that several commands share, and their translation into the library's own types.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::messages;
use super::output::Output;
use crate::analysis::profile::focus::{Focus, Pattern};
use crate::analysis::top::Measure;
use crate::profile::{Choice, State};
use crate::render::Format;
use crate::ruby::{SourceRoot, SourceRoots};
use crate::select::filter::{Filter, Generations};
use crate::util::error::{Error, Result};

pub const DUMP_HELP: &str = "Heap dump (plain, gzip or zstd), or - for stdin [default: piped data, the dump last named here, ./dump.json]";

#[derive(Args, Clone)]
#[command(next_help_heading = "Heap filters (repeat one to allow several values; * is a wildcard)")]
pub struct FilterFlags {
    /// Born in a generation: 18, 18..25 (inclusive), 18.., or untraced
    #[arg(long = "gen", alias = "generation", value_name = "N", value_delimiter = ',')]
    generations: Vec<Generations>,

    /// Of a class: Shop::Order, 'Shop::*'
    #[arg(long = "class", value_name = "NAME")]
    classes: Vec<String>,

    /// Allocated at a line, in a file or under a directory: post.rb:7, post.rb, app/models
    #[arg(long = "site", value_name = "PATH")]
    sites: Vec<String>,

    /// Allocated by a gem, by the application (app) or by the standard library (ruby); in a profile, charge all time to the nearest line of it
    #[arg(long = "gem", value_name = "NAME")]
    gems: Vec<String>,

    /// Of an internal type: STRING, IMEMO, iseq
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
}

impl From<FilterFlags> for Filter {
    fn from(FilterFlags { generations, classes, sites, gems, types }: FilterFlags) -> Self {
        Self { generations, classes, sites, gems, types }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// [default: by the extension of -o, else text]
    #[arg(long, value_enum)]
    format: Option<FormatFlag>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Rows to show; 0 is all [default: a screenful of text, all of JSON and CSV]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatFlag {
    Text,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
}

/// The format that the extension of `-o` names, if it names one.
pub fn format_by_extension<F: ValueEnum>(output: Option<&Path>) -> Option<F> {
    F::from_str(output?.extension()?.to_str()?, true).ok()
}

/// The format that `--format` or else the extension of `-o` names. Scripts may use any extension, so
/// one that is no format only gets a warning that the file will have `usual`.
pub fn chosen_format<F: ValueEnum>(
    flag: Option<F>,
    output: Option<&Path>,
    usual: &str,
) -> Option<F> {
    let chosen = flag.or_else(|| format_by_extension(output));
    if chosen.is_none() {
        let values = F::value_variants().iter().filter_map(F::to_possible_value);
        let names = Vec::from_iter(values.map(|value| value.get_name().to_owned()));
        warn_of_extension(output, usual, &format!("--format chooses among {}", names.join(", ")));
    }
    chosen
}

/// Unless the extension of `output` is usual for `content`.
pub fn warn_of_extension(output: Option<&Path>, content: &str, advice: &str) {
    let Some((path, extension)) = output.and_then(|it| Some((it, it.extension()?.to_str()?)))
    else {
        return;
    };
    let fitting: &[&str] = if content == "text" { &["txt", "log", "out"] } else { &[] };
    let lower = extension.to_lowercase();
    if !fitting.contains(&&*lower) && !content.to_lowercase().starts_with(&lower) {
        messages::warning(&format!(
            "{} will have {content}, since this command cannot write .{extension}; {advice}",
            path.display()
        ));
    }
}

impl From<OutputFlags> for Output {
    fn from(flags: OutputFlags) -> Self {
        let format = match chosen_format(flags.format, flags.output.as_deref(), "text") {
            None | Some(FormatFlag::Text) => Format::Text,
            Some(FormatFlag::Json) => Format::Json,
            Some(FormatFlag::Csv) => Format::Csv,
            Some(FormatFlag::Markdown) => Format::Markdown,
        };
        Self::new(flags.output, format, flags.limit)
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum MeasureFlag {
    Bytes,
    #[value(alias = "count")]
    Objects,
}

impl From<MeasureFlag> for Measure {
    fn from(flag: MeasureFlag) -> Self {
        match flag {
            MeasureFlag::Bytes => Self::Bytes,
            MeasureFlag::Objects => Self::Objects,
        }
    }
}

#[derive(Args, Default)]
pub struct SourceFlags {
    /// Where the source files are: DIR, or PREFIX=DIR to replace the start of their paths
    #[arg(long = "source-root", value_name = "DIR")]
    roots: Vec<SourceRoot>,
}

impl From<&SourceFlags> for SourceRoots {
    fn from(flags: &SourceFlags) -> Self {
        Self(flags.roots.clone())
    }
}

#[derive(Args)]
#[command(
    next_help_heading = "Profile filters (a PATTERN is a regular expression on a frame's name or path)"
)]
pub struct FocusFlags {
    /// Keep only samples with such a frame
    #[arg(long, value_name = "PATTERN")]
    focus: Vec<Pattern>,

    /// Drop samples with such a frame
    #[arg(long, value_name = "PATTERN")]
    ignore: Vec<Pattern>,

    /// Take such frames out of their stacks
    #[arg(long, value_name = "PATTERN")]
    hide: Vec<Pattern>,

    /// Keep only this thread; * is a wildcard, and `summary` lists them
    #[arg(long = "thread", value_name = "NAME")]
    thread_names: Vec<String>,

    /// Keep only samples of threads in this state (vernier)
    #[arg(long = "state", value_enum, value_delimiter = ',', value_name = "STATE")]
    states: Vec<StateFlag>,

    /// Count sampled allocations in place of time (vernier)
    #[arg(long, conflicts_with = "states")]
    allocations: bool,

    /// Count this sample type, such as cpu or alloc_space (pprof)
    #[arg(long, value_name = "TYPE")]
    value: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum StateFlag {
    Running,
    /// Sleeping, or waiting for I/O, a lock or a queue
    Idle,
    /// Waiting for the GVL
    Stalled,
}

impl From<FocusFlags> for Focus {
    fn from(flags: FocusFlags) -> Self {
        let FocusFlags { focus, ignore, hide, thread_names, states, allocations, value } = flags;
        let states = states.into_iter().map(|flag| State::ALL[flag as usize]).collect();
        let choice = Choice { threads: thread_names, states, allocations, value };
        Self { focus, ignore, hide, gems: Vec::new(), choice }
    }
}

/// For commands that have no [`FilterFlags`], and so no `--gem` from there.
#[derive(Args)]
pub struct ProfileFlags {
    #[command(flatten)]
    focus: FocusFlags,

    /// Charge all time to the nearest line of this gem, or of the application (app)
    #[arg(long = "gem", value_name = "NAME")]
    gems: Vec<String>,
}

impl From<ProfileFlags> for Focus {
    fn from(ProfileFlags { focus, gems }: ProfileFlags) -> Self {
        Self { gems, ..focus.into() }
    }
}

/// Of the heap's filters, `--gem` is for profiles too, and the others are refused.
pub fn focus_of_profile(mut filter: Filter, focus: Focus) -> Result<Focus> {
    let gems = std::mem::take(&mut filter.gems);
    let others = "a filter such as --class or --site (profiles have --gem and --focus)";
    refuse_flags(FOR_DUMPS, &[(!filter.is_empty(), others)]).map(|()| Focus { gems, ..focus })
}

/// Refuses the first of `flags` that was given, since they are all for `other` input.
pub fn refuse_flags(other: &str, flags: &[(bool, &str)]) -> Result<()> {
    flags.iter().find(|flag| flag.0).map_or(Ok(()), |(_, name)| {
        Err(Error::usage(format!(
            "{name} is for {other}, which this input is not; --help says what applies"
        )))
    })
}

pub const FOR_DUMPS: &str = "a heap dump";
pub const FOR_PROFILES: &str = "a profile";
pub const PROFILE_FILTER: &str =
    "a filter such as --focus (heap dumps have --class, --site and more)";
