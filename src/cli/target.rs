//! The `[DUMP] [ADDRESS]` of commands that are about one object.

use std::path::PathBuf;

use crate::dump::Address;
use crate::heap::{Heap, ObjectId};
use crate::util::error::{Error, Result};
use crate::util::shell;

/// With one argument that starts with `0x` and is no file, the dump is the one left out.
pub fn dump_and_target(
    dump: Option<PathBuf>,
    target: Option<String>,
) -> (Option<PathBuf>, Option<String>) {
    let lone_address = dump
        .as_ref()
        .filter(|dump| target.is_none() && !dump.exists())
        .and_then(|dump| dump.to_str());
    match lone_address.filter(|text| text.starts_with("0x")) {
        Some(text) => (None, Some(text.to_owned())),
        None => (dump, target),
    }
}

pub fn parse_address(text: &str) -> Result<Address> {
    let advice = if text.starts_with(char::is_uppercase) {
        format!("for the objects of a class, try `heapscope why --class {}`", shell::word(text))
    } else {
        "expected one such as 0x7f1643ac24b0; `heapscope top --by object` lists some".to_owned()
    };
    Address::parse(text.as_bytes())
        .ok_or_else(|| Error::usage(format!("`{text}` is not an address: {advice}")))
}

pub fn find_object(heap: &Heap, address: Address) -> Result<ObjectId> {
    heap.find(address).ok_or_else(|| {
        let nearest = heap.objects().map(|object| heap.address(object)).min_by_key(|other| (other.0.abs_diff(address.0), *other));
        let nearest = nearest.map(|nearest| format!(" (the nearest is {nearest})")).unwrap_or_default();
        let advice = "an address holds only for the dump it came from; `heapscope top --by object` lists some";
        Error::input(&heap.reading.path, format!("no object is at {address}{nearest}; {advice}"))
    })
}
