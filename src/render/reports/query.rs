//! A query's rows, and the list of tables.

use serde::Serialize;
use serde_json::Value;

use crate::query::Answer;
use crate::query::schema::{DUMP_COLUMN, Schema, TableSchema, Type};
use crate::render::json::query::{AnswerJson, SchemaJson};
use crate::render::page::Page;
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::util::units::counted;

impl Report for Answer {
    fn page(&self, view: &View) -> Page {
        let cell = |value: &Value| match value {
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
        };
        let rows = self.rows.iter().map(|row| row.iter().map(cell).collect()).collect();
        let headings = self.columns.clone();
        let mut page =
            Page::of_table(Table { headings, rows, is_verbatim: true, ..Table::default() });
        if self.omitted > 0 || self.rows.is_empty() {
            let rows = if self.omitted > 0 {
                format!("{}; --limit 0 shows all", counted(self.omitted as u64, "more row"))
            } else {
                "no rows".to_owned()
            };
            page.faint(format!("({rows})"));
        }
        page
    }

    fn json(&self, _: &View) -> impl Serialize {
        AnswerJson::of(self)
    }

    fn notes(&self) -> &[String] {
        &self.notes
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
            let row = |(name, kind, meaning): (&str, Type, &str)| {
                [schema.name, name, kind.name(), meaning]
                    .map(|text| Cell::Text(text.to_owned()))
                    .to_vec()
            };
            table.rows.extend(self.columns(schema).map(row));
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
