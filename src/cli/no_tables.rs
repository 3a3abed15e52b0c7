//! Stands in for `tables` in a build without polars.

use std::path::{Path, PathBuf};

use super::output::Output;
use super::session::Session;
use crate::analysis::profile::focus::Focus;
use crate::input::Reading;
use crate::query::Answer;
use crate::query::schema::Schema;
use crate::util::error::{Error, Result};

fn missing<T>() -> Result<T> {
    Err(Error::usage(
        "this heapscope was built without SQL and Parquet; to get them, install it again without --no-default-features, or with --features sql",
    ))
}

pub fn schema(_: Session, _: &[PathBuf], _: &Output) -> Result<Schema> {
    missing()
}

pub fn query(_: Session, _: &[PathBuf], _: &str, _: &Output) -> Result<(Answer, Vec<Reading>)> {
    missing()
}

pub fn export(
    _: Session,
    _: &[PathBuf],
    _: &Path,
    _: Option<&str>,
    _: bool,
    _: &Focus,
) -> Result<()> {
    missing()
}
