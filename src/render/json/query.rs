//! The JSON of `query`: the rows of an answer, or the tables that there are.

use serde_json::{Map, Value};

use super::parts::OmittedRowsJson;
use crate::query::Answer;
use crate::query::schema::{Schema, TableSchema, Type};
use crate::render::report::View;

objects! {
    pub struct AnswerJson<'a>(answer: &'a Answer, _view: &View) {
        columns: &'a [String] = &answer.columns,
        rows: Vec<Map<String, Value>> = answer.rows.iter()
            .map(|row| answer.columns.iter().cloned().zip(row.iter().cloned()).collect())
            .collect(),
        omitted: OmittedRowsJson = OmittedRowsJson::of(answer.omitted),
    }

    pub struct SchemaJson(schema: &Schema) {
        tables: Vec<TableJson> = schema.tables.iter().map(|it| TableJson::of(schema, it)).collect(),
    }

    struct TableJson(schema: &Schema, table: &'static TableSchema) {
        name: &'static str = table.name,
        columns: Vec<ColumnJson> = schema.columns(table).map(ColumnJson::of).collect(),
    }

    struct ColumnJson((name, kind, meaning): (&'static str, Type, &'static str)) {
        name: &'static str = name,
        r#type: &'static str = kind.name(),
        meaning: &'static str = meaning,
    }
}
