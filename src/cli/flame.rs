use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::arguments::{DUMP_HELP, FilterFlags, MeasureFlag, format_by_extension};
use super::output::Output;
use super::session::{Input, Session};
use super::{default_dump, messages};
use crate::analysis::filter::Filter;
use crate::analysis::flame_tree::{Flame, FlameTree};
use crate::analysis::population::{Chosen, Population};
use crate::analysis::top::Measure;
use crate::analysis::{heap_flame, retained_flame};
use crate::error::{Error, Result};
use crate::heap::{LoadOptions, Reach, Retention};
use crate::input::Reading;
use crate::render::{Format, flame};

/// Draw it: a flame graph of where the heap was allocated, or of what holds it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope flame dump.json -o heap.svg
  heapscope flame dump.json --retained -o holders.svg
  heapscope flame dump.json --gen 18.. --by objects -o late.svg")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// What the width of a frame measures
    #[arg(
        long,
        visible_alias = "sort",
        value_enum,
        value_name = "MEASURE",
        default_value = "bytes"
    )]
    by: MeasureFlag,

    /// Draw what holds the heap, instead of where it was allocated
    #[arg(long)]
    retained: bool,

    /// Colour frames by their change since this earlier input
    #[arg(long, value_name = "INPUT")]
    base: Option<PathBuf>,

    /// [default: by the extension of -o, else svg]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<FormatFlag>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Frames to keep, heaviest first; 0 is all that can be drawn
    #[arg(long, value_name = "N", help_heading = "Output")]
    limit: Option<usize>,

    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatFlag {
    Svg,
    /// Stacks for other flame graph tools
    Folded,
    /// An outline of the heaviest frames
    #[value(alias = "txt")]
    Text,
    Json,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let format = self.format.or_else(|| format_by_extension(self.output.as_deref()));
        if format.is_none() && self.output.is_none() && std::io::stdout().is_terminal() {
            return Err(Error::usage(
                "a flame graph is a picture; add `-o heap.svg`, or `--format text` for an outline",
            ));
        }
        let report_format =
            if format == Some(FormatFlag::Json) { Format::Json } else { Format::Text };
        let (filter, output) =
            (Filter::from(self.filter), Output::new(self.output, report_format, self.limit));
        session.check_all(&Vec::from_iter(self.base.iter().chain(&self.dump).cloned()), &output)?;
        let draw = |path: Option<&Path>| {
            of_heap(session.open(path, &output)?, &filter, self.by.into(), self.retained)
        };
        // Found first, because naming the base would make it the default.
        let path = self.dump.map_or_else(default_dump::find, Ok)?;
        let base = self.base.as_deref().map(|base| draw(Some(base))).transpose()?;
        let (mut flame, reading) = draw(Some(&path))?;
        if let Some((base, _)) = &base {
            let key = if self.retained { retained_flame::lasting_name } else { str::to_owned };
            flame.compare_with(base, 1.0, key);
        }
        let readings: Vec<Reading> = base.map(|(_, it)| it).into_iter().chain([reading]).collect();
        write(flame, format.unwrap_or(FormatFlag::Svg), &output, &readings)
    }
}

fn of_heap(
    input: Input,
    filter: &Filter,
    measure: Measure,
    retained: bool,
) -> Result<(Flame, Reading)> {
    let (mut flame, reading) = if retained {
        let heap = input.heap(LoadOptions::default())?;
        let reach = Reach::require(&heap, "what objects retain")?;
        let chosen = Chosen::by(&heap, filter);
        (
            retained_flame::of(&reach, &Retention::new(&reach), &chosen, measure),
            heap.reading.clone(),
        )
    } else {
        let census = input.census(filter, true, false)?;
        (
            heap_flame::by_allocation_site(&Population::of_census(&census, filter), measure),
            census.reading,
        )
    };
    if !filter.is_empty() {
        flame.title += &format!(" ({filter})");
    }
    Ok((flame, reading))
}

fn write(mut flame: Flame, format: FormatFlag, output: &Output, inputs: &[Reading]) -> Result<()> {
    if matches!(format, FormatFlag::Text | FormatFlag::Json) {
        return output.report(&flame, inputs);
    }
    flame.notes.iter().for_each(|note| messages::note(note));
    if let Some(limit @ 1..) = output.view.limit {
        flame.tree = flame.tree.pruned(0, limit);
    }
    if format == FormatFlag::Folded {
        return output.write(flame::folded(&flame).as_bytes());
    }
    if flame.tree.totals()[FlameTree::ROOT] == 0 {
        return Err(Error::usage("there is nothing to draw; try without filters"));
    }
    let svg = flame::svg(&flame).map_err(|error| {
        Error::usage(format!("cannot draw the graph: {error}; try --format folded"))
    })?;
    output.write(svg.as_bytes())
}
