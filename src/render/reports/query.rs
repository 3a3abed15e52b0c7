//! The reports of `query`: the rows of an answer, and the list of tables.

use serde::Serialize;
use serde_json::Value;

use crate::query::Answer;
use crate::query::schema::{DUMP_COLUMN, Schema, TableSchema, Type};
use crate::render::json::query::SchemaJson;
use crate::render::page::Page;
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::util::units::counted;

pub fn page(answer: &Answer, view: &View) -> Page {
    let rows =
        answer.rows.iter().map(|row| row.iter().map(|it| cell(it, view)).collect()).collect();
    let headings = answer.columns.clone();
    let mut page = Page::of_table(Table { headings, rows, is_verbatim: true, ..Table::default() });
    if answer.omitted > 0 {
        let rows = counted(answer.omitted as u64, "more row");
        page.faint(format!("({rows}; --limit 0 shows all)"));
    } else if answer.rows.is_empty() {
        page.faint("(no rows)");
    }
    page
}

/// Guesses addresses and paths from their look, so that a narrow terminal does not cut them off.
fn cell(value: &Value, view: &View) -> Cell {
    match value {
        Value::Null if view.is_for_people() => Cell::Text("null".to_owned()),
        Value::Null => Cell::Empty,
        Value::Number(number) => Cell::Figure(number.to_string()),
        Value::String(text) if text.starts_with("0x") && text.len() <= 18 => {
            Cell::Key(text.clone())
        }
        Value::String(text) if text.contains('/') && !text.contains(' ') => {
            Cell::Path(text.clone())
        }
        Value::String(text) => Cell::Text(text.clone()),
        other => Cell::Text(other.to_string()),
    }
}

impl Schema {
    pub(in crate::render) fn columns(
        &self,
        table: &'static TableSchema,
    ) -> impl Iterator<Item = (&'static str, Type, &'static str)> {
        table.columns.iter().copied().chain(self.has_dump_column.then_some(DUMP_COLUMN))
    }
}

impl Report for Schema {
    fn page(&self, _: &View) -> Page {
        let mut table = Table::new(&["table", "column", "type", "meaning"]);
        for schema in &self.tables {
            for (name, kind, meaning) in self.columns(schema) {
                let words = [schema.name, name, kind.name(), meaning];
                table.rows.push(words.map(|text| Cell::Text(text.to_owned())).to_vec());
            }
        }
        Page::of_table(table)
    }

    fn json(&self, _: &View) -> impl Serialize {
        SchemaJson::of(self)
    }

    fn notes(&self) -> &[String] {
        &[]
    }
}
