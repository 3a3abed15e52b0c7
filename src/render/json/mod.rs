//! The parts that all JSON documents share. Keys are spelled out in `render`, never derived from
//! Rust names, so that a rename cannot break a script.

#[macro_use]
mod object;

pub mod leaks;
mod parts;

use serde_json::{Value, json};

use crate::heap::{Site, Tally};
use crate::input::Reading;
use crate::render::escape::is_unprintable;

const SCHEMA: u32 = 1;

pub fn document(body: Value, inputs: &[Reading], notes: &[String]) -> String {
    let input = |reading: &Reading| json!({"path": reading.path, "complete": !reading.cut, "skipped_lines": reading.skipped_lines});
    let notes: Vec<&String> =
        inputs.iter().flat_map(|reading| &reading.warnings).chain(notes).collect();
    let head = json!({"schema": SCHEMA, "inputs": inputs.iter().map(input).collect::<Value>()});
    let text = format!("{:#}\n", merged([head, body, json!({"notes": notes})]));
    // JSON allows the C1 controls bare, but a terminal would obey them.
    let must_escape = |character: char| character != '\n' && is_unprintable(character);
    if !text.contains(must_escape) {
        return text;
    }
    let escaped = |character: char| {
        if must_escape(character) {
            format!("\\u{:04x}", u32::from(character))
        } else {
            character.into()
        }
    };
    text.chars().map(escaped).collect()
}

/// One object with the keys of all, in order.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let keys = objects
        .into_iter()
        .filter_map(|object| if let Value::Object(keys) = object { Some(keys) } else { None });
    Value::Object(keys.flatten().collect())
}

pub fn tally(tally: Tally) -> Value {
    json!({"objects": tally.objects, "bytes": tally.bytes})
}

pub fn site(site: Option<&Site>) -> Value {
    json!({"file": site.map(|site| &site.file.path), "line": site.map(|site| site.line)})
}

/// What `--limit` left out.
pub fn omitted(rows: impl ExactSizeIterator<Item = Tally>) -> Value {
    omitted_rows(rows.len(), rows.sum())
}

pub fn omitted_rows(rows: usize, sum: Tally) -> Value {
    json!({"omitted": merged([json!({"rows": rows}), tally(sum)])})
}

pub fn named_tallies(rows: &[(String, Tally)]) -> Value {
    rows.iter().map(|(name, sum)| merged([json!({"name": name}), tally(*sum)])).collect()
}

/// Names with a number of objects each.
pub fn counts(names: &[(String, u64)]) -> Value {
    names.iter().map(|(name, objects)| json!({"name": name, "objects": objects})).collect()
}
