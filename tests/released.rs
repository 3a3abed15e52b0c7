//! What was released stays: every line of `fixtures/frozen/flags.txt` and `json-keys.txt`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cases;
use crate::support::*;

fn released(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("frozen/{name}"))).unwrap()
}

#[test]
fn every_released_flag_and_value_is_accepted() {
    let scratch = Scratch::new();
    // Arguments are checked from the left, so help is reached only if all before it is known.
    let is_accepted =
        |line: &str| scratch.run(&Vec::from_iter(line.split(' ').chain(["--help"]))).code == 0;
    assert!(!is_accepted("top --no-such-flag") && !is_accepted("top --by no-such-key"));
    let flags = released("flags.txt");
    assert_eq!(Vec::from_iter(flags.lines().filter(|line| !is_accepted(line))), [""; 0]);
}

/// Such as `.suspects[].title`.
fn add_keys(value: &Value, path: &str, keys: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|it| add_keys(it, &format!("{path}[]"), keys)),
        Value::Object(members) => {
            for (key, member) in members {
                keys.insert(format!("{path}.{key}"));
                add_keys(member, &format!("{path}.{key}"), keys);
            }
        }
        _ => {}
    }
}

fn keys_of(command: &str) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for case in cases::of(command).filter(|case| case.formats.contains(&"json")) {
        add_keys(&serde_json::from_str(&case.run("json").stdout).unwrap(), "", &mut keys);
    }
    keys
}

#[test]
fn every_released_json_key_is_written() {
    let (lines, mut written) = (released("json-keys.txt"), BTreeMap::new());
    let is_lost = |line: &&str| {
        let (command, key) = line.split_once(' ').unwrap();
        let is_built = cfg!(feature = "sql") || command != "query";
        is_built
            && !written.entry(command.to_owned()).or_insert_with(|| keys_of(command)).contains(key)
    };
    assert_eq!(Vec::from_iter(lines.lines().filter(is_lost)), [""; 0]);
}
