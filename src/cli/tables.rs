//! The parts of `query` and `export` that need polars.

use std::path::{Path, PathBuf};

use super::output::Output;
use super::profiles::Opened;
use super::session::Session;
use super::{interrupt, messages, recordings};
use crate::analysis::profile::focus::Focus;
use crate::heap::LoadOptions;
use crate::input::Reading;
use crate::profile::ReadOptions;
use crate::query::parquet::Store;
use crate::query::schema::{self, Schema};
use crate::query::{Answer, HeapTables, ProfileTables, Query};
use crate::recording;
use crate::render::Format;
use crate::util::error::{Error, Result};

const SCREENFUL: usize = 50;

fn store(inputs: &[PathBuf]) -> Option<Store<'_>> {
    if let [directory] = inputs {
        Some(Store(directory)).filter(|store| !store.tables().is_empty())
    } else {
        None
    }
}

pub fn schema(session: Session, inputs: &[PathBuf], output: &Output) -> Result<Schema> {
    if let Some(store) = store(inputs) {
        return Ok(Schema { tables: store.tables(), has_dump_column: true });
    }
    let is_profile = matches!(session.open_one_or_profiles(inputs, output)?, Opened::Profiles(_));
    Ok(Schema {
        tables: Vec::from_iter(if is_profile { schema::PROFILE } else { schema::HEAP }),
        has_dump_column: false,
    })
}

pub fn query(
    session: Session,
    inputs: &[PathBuf],
    sql: &str,
    output: &Output,
) -> Result<(Answer, Vec<Reading>)> {
    let (query, max_rows) = (Query::new(sql), output.view.max_rows(SCREENFUL));
    if let Some(store) = store(inputs) {
        let reading = Reading { path: store.0.display().to_string(), ..Reading::default() };
        return Ok((store.query(&query, max_rows)?, vec![reading]));
    }
    match session.open_one_or_profiles(inputs, output)? {
        Opened::Dump(input) => {
            let options = LoadOptions {
                strings: query.needs("value"),
                names_only: !query.needs_whole_records(),
                ..LoadOptions::default()
            };
            let graph = input.graph(options)?;
            Ok((
                query.run(&HeapTables::for_query(&graph, &query), max_rows)?,
                vec![graph.heap.reading],
            ))
        }
        Opened::Profiles(profiles) => {
            let profile = profiles.merged(ReadOptions::default(), &Focus::default())?;
            let mut answer = query.run(&ProfileTables::new(&profile), max_rows)?;
            answer.notes.extend(
                (!profile.has_all_stacks).then(|| {
                    "`stacks` lacks the samples of a profile without `raw: true`".to_owned()
                }),
            );
            Ok((answer, profile.readings))
        }
    }
}

/// Each input becomes one dump of the directory, and a recording one for each of its series.
pub fn export(
    session: Session,
    inputs: &[PathBuf],
    directory: &Path,
    name: Option<&str>,
    with_strings: bool,
    focus: &Focus,
) -> Result<()> {
    let (inputs, store, output) =
        (recordings::expand(inputs)?, Store(directory), Output::new(None, Format::Text, None));
    session.check_all(&inputs, &output)?;
    let names: Vec<String> =
        inputs.iter().map(|input| dump_name(input, name, inputs.len() > 1)).collect();
    for (index, name) in names.iter().enumerate() {
        if names[..index].contains(name) {
            return Err(Error::usage(format!(
                "two inputs would both be named {name}; export them one by one, each with its own --name"
            )));
        }
        [schema::HEAP, schema::PROFILE]
            .iter()
            .try_for_each(|schema| store.check_free(name, schema))?;
    }
    interrupt::clean_up_on_signals();
    for (input, name) in inputs.iter().zip(&names) {
        match session.open_any(std::slice::from_ref(input), &output)? {
            Opened::Dump(input) => store.add(
                name,
                &HeapTables::new(
                    &input
                        .graph(LoadOptions { strings: with_strings, ..LoadOptions::default() })?,
                ),
            ),
            Opened::Profiles(profiles) => store
                .add(name, &ProfileTables::new(&profiles.merged(ReadOptions::default(), focus)?)),
        }?;
        messages::note(&format!("exported {} as dump={name}", input.display()));
    }
    Ok(())
}

/// In characters that no engine escapes. With several inputs, `given` goes before each one's own name.
fn dump_name(input: &Path, given: Option<&str>, is_one_of_many: bool) -> String {
    let file = |path: &Path| path.file_name().map(|name| name.to_string_lossy().into_owned());
    let mut own = file(input).filter(|name| name != "-").unwrap_or_else(|| "stdin".to_owned());
    for ending in [".zst", ".gz", ".json", ".dump"] {
        own.truncate(
            own.strip_suffix(ending).filter(|rest| !rest.is_empty()).map_or(own.len(), str::len),
        );
    }
    let process = input.parent().filter(|parent| recording::is_recording(parent)).and_then(file);
    let own = (given.is_none() || is_one_of_many)
        .then(|| process.into_iter().chain([own]))
        .into_iter()
        .flatten();
    let name = given.map(str::to_owned).into_iter().chain(own).collect::<Vec<_>>().join("-");
    name.replace(|it: char| !(it.is_ascii_alphanumeric() || "._-".contains(it)), "_")
}
