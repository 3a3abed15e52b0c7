//! Builds small dumps for unit tests, in Ruby's spelling, and reads them with the real parser.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use crate::dump::Address;
use crate::heap::{Heap, LoadOptions, ObjectId};
use crate::input::Source;

pub fn fixture_bytes(name: &str) -> Vec<u8> {
    let bytes =
        std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)).unwrap();
    if name.ends_with(".zst") { zstd::decode_all(bytes.as_slice()).unwrap() } else { bytes }
}

pub fn piped(bytes: impl Into<Vec<u8>>) -> Source {
    Source::from_stream("test", Cursor::new(bytes.into())).unwrap()
}

pub fn on_disk(bytes: &[u8]) -> Source {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Source::open(file.path(), Arc::new(|_| {})).unwrap()
}

/// The same cases on every run, and no file of past failures.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(18);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// An object of a [`DumpBuilder`]. Its keys can be changed until the dump is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Made(pub usize);

impl Made {
    pub fn address(self) -> Address {
        Address(0x7f00_0000_0000 + 40 * self.0 as u64)
    }

    pub fn id(self, heap: &Heap) -> ObjectId {
        heap.find(self.address()).unwrap()
    }
}

#[derive(Default)]
pub struct DumpBuilder {
    /// The type, the keys before `references`, the references, and the keys after them.
    objects: Vec<(&'static str, String, Vec<Made>, String)>,
    roots: Vec<(&'static str, Made)>,
}

impl DumpBuilder {
    pub fn add(
        &mut self,
        record_type: &'static str,
        keys: &str,
        bytes: u64,
        references: &[Made],
    ) -> Made {
        let keys = if keys.is_empty() { String::new() } else { format!(", {keys}") };
        self.objects.push((
            record_type,
            keys,
            references.to_vec(),
            format!(", \"memsize\":{bytes}"),
        ));
        Made(self.objects.len() - 1)
    }

    pub fn object(&mut self, bytes: u64, references: &[Made]) -> Made {
        self.add("OBJECT", "", bytes, references)
    }

    pub fn class(&mut self, name: &str, references: &[Made]) -> Made {
        self.add("CLASS", &format!("\"name\":\"{name}\""), 40, references)
    }

    pub fn link(&mut self, holder: Made, target: Made) {
        self.objects[holder.0].2.push(target);
    }

    pub fn root(&mut self, name: &'static str, object: Made) {
        self.roots.push((name, object));
    }

    pub fn load(&self) -> Heap {
        let list = |objects: &[Made]| {
            objects
                .iter()
                .map(|made| format!("\"{}\"", made.address()))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut dump = String::new();
        for &(name, object) in &self.roots {
            dump += &format!(
                "{{\"type\":\"ROOT\", \"root\":\"{name}\", \"references\":[{}]}}\n",
                list(&[object])
            );
        }
        for (index, (record_type, before, references, after)) in self.objects.iter().enumerate() {
            let (address, references) = (Made(index).address(), list(references));
            dump += &format!(
                "{{\"address\":\"{address}\", \"type\":\"{record_type}\"{before}, \"references\":[{references}]{after}}}\n"
            );
        }
        Heap::load(piped(dump), LoadOptions { strings: true, ..LoadOptions::default() }).unwrap()
    }
}
