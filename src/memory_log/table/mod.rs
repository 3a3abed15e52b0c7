//! Reads a table from a dashboard, a spreadsheet or a shell loop. It has a row for each sample, or
//! a column for each process. `layout` finds the table in the text, and `columns` what each is.

mod columns;
mod layout;

use std::io::{self, Read};

use super::clock::Clock;
use super::collector::Collector;
use super::fields::{self, Field};
use super::{Format, Sample};
use crate::input::Line;
use columns::Columns;
use layout::Layout;

pub const FORMAT: Format = Format { recognises: |head| Layout::of(head).is_some(), read };

fn read(head: &str, stream: &mut dyn Read, log: &mut Collector) -> io::Result<()> {
    let Some(layout) = Layout::of(head) else { return Ok(()) };
    let Some(columns) = Columns::of(&layout, log) else { return Ok(()) };
    let mut rows = Rows { layout: &layout, columns, clock: Clock::default(), name: String::new() };
    let mut is_inside = layout.header.is_empty();
    layout::for_each_row(stream, layout.separator, |cells, number| {
        let is_header = layout.is_header(cells);
        if is_inside && !is_header && !rows.add(cells, log) {
            log.reading.reject(&Line { number, text: &[], is_whole: true });
        }
        is_inside |= is_header;
    })
}

struct Rows<'a> {
    layout: &'a Layout,
    columns: Columns,
    clock: Clock,
    name: String,
}

impl Rows<'_> {
    /// Returns false for a damaged row. One without values, or a total at the end, is none.
    fn add(&mut self, cells: &[&str], log: &mut Collector) -> bool {
        let cell = |at: usize| cells.get(at).copied().unwrap_or_default();
        let mut sample = Sample { seconds: self.seconds(cells), ..Sample::default() };
        if sample.seconds.is_none() && !self.columns.times.is_empty() {
            return !self.columns.times.iter().any(|it| cell(it.0).contains(char::is_numeric));
        }
        let mut labels = [""; 3];
        for (at, field) in self.columns.fields.iter().enumerate() {
            match *field {
                Field::Counter(set) => match self.layout.quantity(cell(at)) {
                    Some(it) if it.number < 0.0 => log.refuse_negative(),
                    it => it.into_iter().for_each(|it| set(&mut sample, it.number as u64)),
                },
                Field::Swap(unit) => {
                    sample.swap_bytes =
                        self.layout.quantity(cell(at)).map_or(0, |it| it.or_in(unit).bytes())
                }
                Field::Label(label) if labels[label as usize].is_empty() => {
                    labels[label as usize] = cell(at)
                }
                _ => {}
            }
        }
        if sample.live_slots.is_none() {
            sample.collections = None;
        }
        let mut is_sound = true;
        for memory in &self.columns.memory {
            let quantity = self.layout.quantity(cell(memory.place));
            is_sound &= quantity.is_some() || !cell(memory.place).contains(char::is_numeric);
            fields::process_name(labels, &mut self.name);
            if self.columns.memory.len() > 1 {
                self.name.extend([if self.name.is_empty() { "" } else { " " }, &memory.name]);
            }
            log.add(
                &self.name,
                sample,
                quantity.map(|it| (memory.measure, it.or_in(memory.unit_bytes))),
            );
        }
        if self.columns.memory.is_empty() {
            fields::process_name(labels, &mut self.name);
            log.add(&self.name, sample, None);
        }
        is_sound
    }

    fn seconds(&mut self, cells: &[&str]) -> Option<f64> {
        match self.columns.times[..] {
            [(at, unit)] => match self.layout.quantity(cells.get(at)?) {
                Some(it) => Some(self.clock.of_number(it.number, unit)),
                None => self.clock.of_text(cells[at]),
            },
            [(date, _), (time, _)] => {
                self.clock.of_text(&format!("{} {}", cells.get(date)?, cells.get(time)?))
            }
            _ => None,
        }
    }
}
