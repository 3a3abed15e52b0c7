//! Writes one Parquet file, a column at a time.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type as Field;

use crate::query::columns::{Column, Texts};
use crate::query::schema::{TableSchema, Type};

const BATCH_ROWS: usize = 4096;

pub fn file(
    path: &Path,
    table: &TableSchema,
    column: impl Fn(&str) -> Option<Column>,
) -> Result<()> {
    let file = File::create(path)?;
    let mut writer = SerializedFileWriter::new(&file, fields(table)?, properties(table))?;
    let mut group = writer.next_row_group()?;
    for name in table.column_names() {
        let missing = || ParquetError::General(format!("there is no column {name}"));
        let (column, mut out) = column(name).zip(group.next_column()?).ok_or_else(missing)?;
        match column {
            Column::Integers(it) => write_rows::<Int64Type>(&mut out, it.rows()),
            Column::Booleans(it) => write_rows::<BoolType>(&mut out, it.rows()),
            Column::Texts(it) => write_texts(&mut out, it),
            Column::Addresses(it) => write_texts(&mut out, Texts::from(&it)),
        }?;
        out.close()?;
    }
    group.close()?;
    writer.close()?;
    Ok(file.sync_all()?)
}

fn fields(table: &TableSchema) -> Result<Arc<Field>> {
    let field = |&(name, kind, _): &(&str, Type, &str)| {
        let (physical, logical) = match kind {
            Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Type::Integer => (Physical::INT64, None),
            Type::Boolean => (Physical::BOOLEAN, None),
        };
        let field = Field::primitive_type_builder(name, physical).with_logical_type(logical);
        field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let fields = table.columns.iter().map(field).collect::<Result<_>>()?;
    Field::group_type_builder("root").with_fields(fields).build().map(Arc::new)
}

/// Text has no statistics: every file has nearly every word, so they would let a reader skip nothing.
fn properties(table: &TableSchema) -> Arc<WriterProperties> {
    let all = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    let texts = table.columns.iter().filter(|column| column.1 == Type::Text);
    let all = texts.fold(all, |all, column| {
        all.set_column_statistics_enabled(column.0.into(), EnabledStatistics::None)
    });
    Arc::new(all.build())
}

fn write_texts(out: &mut SerializedColumnWriter<'_>, texts: Texts) -> Result<()> {
    let letters = Bytes::from(texts.letters);
    let word = |&word: &u32| Some(letters.slice(texts.words[word as usize].clone()?));
    write_rows::<ByteArrayType>(out, texts.rows.iter().map(|it| word(it).map(ByteArray::from)))
}

fn write_rows<T: DataType>(
    out: &mut SerializedColumnWriter<'_>,
    mut rows: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    loop {
        for row in rows.by_ref().take(BATCH_ROWS) {
            levels.push(i16::from(row.is_some()));
            values.extend(row);
        }
        if levels.is_empty() {
            return Ok(());
        }
        out.typed::<T>().write_batch(&values, Some(&levels), None)?;
        values.clear();
        levels.clear();
    }
}
