//! Gives the build a hash of its source, which tells it from every other.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{fs, io};

fn main() -> io::Result<()> {
    let (mut paths, mut hasher) = (vec![PathBuf::from("src")], DefaultHasher::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            let entries = fs::read_dir(&path)?.map(|entry| Ok(entry?.path()));
            paths.extend(entries.collect::<io::Result<Vec<_>>>()?);
            paths.sort();
        } else {
            fs::read(path)?.hash(&mut hasher);
        }
    }
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=HEAPSCOPE_SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}
