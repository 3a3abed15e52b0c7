use std::path::PathBuf;

use super::arguments::{DUMP_HELP, FilterFlags, MeasureFlag, OutputFlags};
use super::output::Output;
use super::session::Session;
use crate::analysis::filter::Filter;
use crate::analysis::grouping::GroupKey;
use crate::analysis::population::{Chosen, Population};
use crate::analysis::retained_top::{self, TopOptions};
use crate::analysis::shapes;
use crate::analysis::top::{Measure, Top, TopKey};
use crate::error::Result;
use crate::heap::{LoadOptions, Reach, Retention};
use crate::render::SCREENFUL;

/// What is biggest? Objects grouped by site, class, gem and more
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope top dump.json --by class --retained
  heapscope top dump.json --by site --gem app --sort objects
  heapscope top dump.json --by string")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// What to group by
    #[arg(long, value_enum, value_name = "KEY", default_value = "site")]
    by: KeyFlag,

    /// What to rank by [default: bytes; wasted bytes for strings; shapes for shapes]
    #[arg(long, value_enum)]
    sort: Option<MeasureFlag>,

    /// Rank by what would be freed with the objects
    #[arg(long)]
    retained: bool,

    /// Show the contents of strings listed --by object
    #[arg(long)]
    show_strings: bool,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KeyFlag {
    /// The line that allocated the object
    #[value(alias = "location")]
    Site,
    File,
    Gem,
    Class,
    /// Ruby's internal type
    Type,
    /// The method that was running
    Method,
    /// Duplicate strings; shows their contents
    String,
    /// The instance variables behind the most shapes (Ruby 3.2 and later)
    Shape,
    /// Single objects
    Object,
}

impl From<KeyFlag> for TopKey {
    fn from(flag: KeyFlag) -> Self {
        match flag {
            KeyFlag::Site => Self::Group(GroupKey::Site),
            KeyFlag::File => Self::Group(GroupKey::File),
            KeyFlag::Gem => Self::Group(GroupKey::Gem),
            KeyFlag::Class => Self::Group(GroupKey::Class),
            KeyFlag::Type => Self::Group(GroupKey::Type),
            KeyFlag::Method => Self::Group(GroupKey::Method),
            KeyFlag::String => Self::String,
            KeyFlag::Shape => Self::Shape,
            KeyFlag::Object => Self::Object,
        }
    }
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let (filter, output) = (Filter::from(self.filter), Output::from(self.output));
        let sort = self.sort.map(Measure::from);
        let input = session.open(self.dump.as_deref(), &output)?;
        let key = TopKey::from(self.by);
        let (top, reading) = match key {
            TopKey::Group(key) if !self.retained => {
                let census = input.census(&filter, key == GroupKey::Class, false)?;
                (Top::of(&Population::of_census(&census, &filter), key, sort), census.reading)
            }
            TopKey::Shape if !self.retained => {
                let census = input.census(&filter, true, false)?;
                (
                    shapes::top(&Population::of_census(&census, &filter), !filter.is_empty(), sort),
                    census.reading,
                )
            }
            _ => {
                let strings = key == TopKey::String || self.show_strings;
                let heap = input.heap(LoadOptions { strings, ..LoadOptions::default() })?;
                let reach = self
                    .retained
                    .then(|| Reach::require(&heap, "what objects retain"))
                    .transpose()?;
                let retention = reach.as_ref().map(Retention::new);
                let max_objects = output.view.max_of_many(SCREENFUL);
                let options =
                    TopOptions { key, sort, is_filtered: !filter.is_empty(), max_objects };
                let graph = reach.as_ref().zip(retention.as_ref());
                (
                    retained_top::top(&heap, graph, &Chosen::by(&heap, &filter), &options),
                    heap.reading.clone(),
                )
            }
        };
        output.report(&top, &[reading])
    }
}
