//! Works out which columns of a table are the time and the memory, or says why that is not clear.

use super::layout::Layout;
use crate::memory_log::clock::EPOCH_LEAST;
use crate::memory_log::collector::Collector;
use crate::memory_log::fields::{Field, Label, Measure, unit_in};

pub struct Columns {
    pub fields: Vec<Field>,
    /// One, or a date and a time of day. Each has the seconds in its unit.
    pub times: Vec<(usize, f64)>,
    /// Several are several processes.
    pub memory: Vec<MemoryColumn>,
}

pub struct MemoryColumn {
    pub place: usize,
    pub name: String,
    pub measure: Measure,
    pub unit_bytes: Option<u64>,
}

impl Layout {
    fn cells(&self, place: usize) -> impl Iterator<Item = &str> {
        self.rows
            .iter()
            .filter_map(move |row| row.get(place))
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    fn numbers(&self, place: usize) -> Vec<f64> {
        self.cells(place).filter_map(|it| self.quantity(it)).map(|it| it.number).collect()
    }

    /// A column without a name goes by its number.
    fn name(&self, place: usize) -> String {
        self.header
            .get(place)
            .filter(|it| !it.is_empty())
            .cloned()
            .unwrap_or_else(|| (place + 1).to_string())
    }

    /// By its name, and else by its values.
    fn field(&self, place: usize, width: usize, log: &Collector) -> Field {
        let (numbers, first) = (self.numbers(place), self.cells(place).next().unwrap_or_default());
        let is_rising =
            numbers.len() > 1 && numbers.is_sorted() && numbers[0] < numbers[numbers.len() - 1];
        let is_unnamed = self.header.get(place).is_none_or(String::is_empty);
        match Field::of(&self.name(place), &log.options) {
            _ if self.is_time(first) => Field::Time(1.0),
            Field::Memory(..) | Field::Time(_)
                if numbers.is_empty()
                    && !first.is_empty()
                    && first.contains(char::is_alphabetic) =>
            {
                Field::Unrelated
            }
            Field::Unknown if place == 0 && width > 1 && is_unnamed && is_rising => {
                // A data frame's index counts the rows.
                if self.header.is_empty() || numbers[0] >= EPOCH_LEAST {
                    Field::Time(1.0)
                } else {
                    Field::Unrelated
                }
            }
            Field::Unknown if numbers.is_empty() && !first.is_empty() => {
                let is_name = ["name", "label", "metric", "group", "tags", "query"]
                    .contains(&&*self.name(place).to_lowercase());
                if is_name { Field::Label(Label::Worker) } else { Field::Unrelated }
            }
            field => field,
        }
    }

    /// Whether nameless columns are one thing for several processes: sizes with units, or `web.1` and `web.2`.
    fn are_alike(&self, places: &[usize]) -> bool {
        let has_unit = |&place: &usize| {
            self.cells(place).filter_map(|it| self.quantity(it)).any(|it| it.unit_bytes.is_some())
        };
        let is_bytes = |&place: &usize| self.numbers(place).iter().all(|&it| it >= 1e7);
        let is_process = |&place: &usize| {
            let name = self.name(place);
            name.contains(char::is_alphabetic)
                && name.contains(['.', '-', ':', '{'])
                && name.contains(|it: char| it.is_ascii_digit() || it == '-')
        };
        places.iter().all(|it| has_unit(it) || is_bytes(it) || unit_in(&self.name(*it)).is_some())
            || places.iter().all(is_process)
    }
}

impl Columns {
    /// `None` if it is refused.
    pub fn of(layout: &Layout, log: &mut Collector) -> Option<Self> {
        let width = layout.rows.iter().map(Vec::len).max()?.max(layout.header.len());
        let fields = Vec::from_iter((0..width).map(|place| layout.field(place, width, log)));
        let (mut memory, mut times, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
        for (place, field) in fields.iter().enumerate() {
            match *field {
                Field::Memory(measure, unit_bytes) => memory.push(MemoryColumn {
                    place,
                    name: layout.name(place),
                    measure,
                    unit_bytes,
                }),
                Field::Time(unit) if layout.cells(place).next().is_some() => {
                    times.push((place, unit))
                }
                Field::Change => log.note_changes(&layout.name(place)),
                Field::Unknown if !layout.numbers(place).is_empty() => unknown.push(place),
                _ => {}
            }
        }
        let best = memory.iter().map(|it| it.measure).min();
        memory.retain(|it| Some(it.measure) == best);
        let has_counters = layout.header.iter().any(|it| it.to_lowercase().contains("live"));
        if memory.is_empty() && (!has_counters || !log.options.columns.is_empty()) {
            memory = guess_memory(layout, &unknown, width, log)?;
        }
        Some(Self { fields, times: clock_columns(layout, times), memory })
    }
}

fn guess_memory(
    layout: &Layout,
    unknown: &[usize],
    width: usize,
    log: &mut Collector,
) -> Option<Vec<MemoryColumn>> {
    let names = Vec::from_iter((0..width).map(|it| format!("`{}`", layout.name(it)))).join(", ");
    if !log.options.columns.is_empty() || (unknown.len() > 1 && !layout.are_alike(unknown)) {
        log.refuse(format!(
            "cannot tell which column has the memory; give one of {names} with --column"
        ));
        return None;
    }
    if !unknown.is_empty() && !layout.header.is_empty() {
        let taken =
            Vec::from_iter(unknown.iter().take(5).map(|&it| format!("`{}`", layout.name(it))))
                .join(", ");
        log.notes.push(format!("no column says that it is memory, so {taken} is taken for that; --column chooses another"));
    }
    let column = |&place: &usize| {
        let name = layout.name(place);
        MemoryColumn { place, unit_bytes: unit_in(&name), name, measure: Measure::Other }
    };
    Some(unknown.iter().map(column).collect())
}

/// A date and a time of day belong together. Otherwise the first of text is best, and then the first.
fn clock_columns(layout: &Layout, mut times: Vec<(usize, f64)>) -> Vec<(usize, f64)> {
    let first = |place: usize| layout.cells(place).next().unwrap_or_default();
    times.sort_by_key(|it| (!layout.is_time(first(it.0)), first(it.0).contains(':')));
    let is_split = matches!(times[..], [date, time, ..] if !first(date.0).contains(':') && layout.is_time(first(date.0)) && layout.is_time(first(time.0)));
    times.truncate(1 + usize::from(is_split));
    times
}
