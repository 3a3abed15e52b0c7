//! Tests that every route through the reader gives the same records.

use std::io::Write;
use std::sync::LazyLock;

use proptest::prelude::*;

use super::{Detail, Record, RecordType, Visitor, read};
use crate::input::{Reading, Source};
use crate::testing::{fixture_bytes, on_disk, piped, seeded};

/// Describes each record by what `shown` promises, tagged with its place in the dump.
struct Collector {
    shown: Detail,
    current: Vec<String>,
    chunks: Vec<(usize, Vec<String>)>,
}

impl Visitor for Collector {
    fn visit(&mut self, r: &Record<'_>) {
        let text = |text: Option<super::Text<'_>>| text.map(|text| text.to_lossy_string());
        let mut line = format!(
            "{:?}",
            (r.address, r.record_type, r.memsize, r.generation, r.is_allocation_tracer())
        );
        if self.shown >= Detail::Names {
            let file = r.file.map(String::from_utf8_lossy);
            line += &format!(
                "{:?}",
                (file, r.line, text(r.method), r.class, r.subtype, r.slot_size, r.shape_id)
            );
        }
        if self.shown == Detail::Everything
            || (self.shown == Detail::Names && r.record_type == RecordType::Class)
        {
            let flags = (r.singleton, r.shared, r.frozen, r.too_complex);
            line += &format!(
                "{:?}",
                (r.references, r.length, text(r.value), r.real_class_name, r.superclass, flags)
            );
        }
        self.current.push(line);
    }

    fn end_chunk(&mut self, index: usize) {
        self.chunks.push((index, std::mem::take(&mut self.current)));
    }
}

fn records(source: Source, detail: Detail, shown: Detail) -> (Vec<String>, Reading) {
    let Ok((collectors, reading)) =
        read(source, detail, || Collector { shown, current: vec![], chunks: vec![] })
    else {
        return Default::default();
    };
    let mut chunks: Vec<_> =
        collectors.into_iter().flat_map(|collector| collector.chunks).collect();
    chunks.sort();
    (
        chunks.into_iter().flat_map(|(_, lines)| lines).collect(),
        Reading { path: String::new(), ..reading },
    )
}

fn everything(source: Source) -> (Vec<String>, Reading) {
    records(source, Detail::Everything, Detail::Everything)
}

const RUBIES: [&str; 8] = ["2.3.3", "2.5.7", "2.7.2", "3.1.2", "3.2.2", "3.3.6", "3.4.8", "4.0.6"];

fn real_dump(version: &str) -> Vec<u8> {
    fixture_bytes(&format!("rubies/ruby-{version}.json.zst"))
}

/// The odd fixtures, bits of real dumps, the same bits saved again, and noise.
static PIECES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let expected: serde_json::Value =
        serde_json::from_slice(&fixture_bytes("odd/expected.json")).unwrap();
    let odd = expected.as_object().unwrap().keys().filter(|name| !name.contains("huge"));
    let mut pieces: Vec<Vec<u8>> = odd.map(|name| fixture_bytes(&format!("odd/{name}"))).collect();
    for version in ["2.7.2", "4.0.6"] {
        let dump = real_dump(version);
        let lines: Vec<&[u8]> =
            dump.split_inclusive(|&byte| byte == b'\n').skip(1).step_by(500).collect();
        let values: Vec<serde_json::Value> =
            lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect();
        pieces.extend([
            lines.concat(),
            serde_json::to_vec(&values).unwrap(),
            serde_json::to_vec_pretty(&values).unwrap(),
        ]);
    }
    pieces.extend(
        ["\n", "\r\n  \n", "done {ok}\n", "{\"level\":\"info\"}\n"]
            .map(|noise| noise.as_bytes().to_vec()),
    );
    pieces
});

/// Pieces, some of them broken off at any byte.
fn mixed_dump() -> impl Strategy<Value = Vec<u8>> {
    let piece = (
        prop::sample::select(&PIECES[..]),
        prop::option::weighted(0.2, any::<prop::sample::Index>()),
    );
    let cut = |(piece, end): (Vec<u8>, Option<prop::sample::Index>)| match end {
        Some(end) => [&piece[..end.index(piece.len())], b"\n"].concat(),
        None if piece.ends_with(b"\n") => piece,
        None => [&piece[..], b"\n"].concat(),
    };
    prop::collection::vec(piece.prop_map(cut), 1..6).prop_map(|pieces| pieces.concat())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn chunk_size_threads_and_compression_change_nothing(
        dump in mixed_dump(),
        chunk_bytes in prop_oneof![8..64usize, 64..6000usize],
        threads in 1..5usize,
        route in 0..4,
    ) {
        let (first_half, second_half) = dump.split_at(dump.len() / 2);
        let source = match route {
            0 => on_disk(&dump),
            1 => piped(dump.clone()),
            2 => on_disk(&[gzip(first_half), gzip(second_half)].concat()),
            _ => piped(zstd::encode_all(dump.as_slice(), 1).unwrap()),
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        prop_assert_eq!(pool.install(|| everything(source.with_chunk_bytes(chunk_bytes))), everything(piped(dump)));
    }

    #[test]
    fn the_fast_paths_agree_with_the_full_parser(dump in mixed_dump()) {
        for detail in [Detail::Sizes, Detail::Names] {
            prop_assert_eq!(records(piped(dump.clone()), detail, detail), records(piped(dump.clone()), Detail::Everything, detail));
        }
    }

    #[test]
    fn changed_bytes_never_make_totals_depend_on_the_detail(
        mut dump in mixed_dump(),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],: \n09x\0\xFF"[..])), 1..20),
    ) {
        for (place, byte) in changes {
            let place = place.index(dump.len());
            dump[place] = byte;
        }
        let sizes = |detail| records(piped(dump.clone()), detail, Detail::Sizes).0;
        prop_assert_eq!(sizes(Detail::Sizes), sizes(Detail::Everything));
    }
}

#[test]
fn the_scanner_agrees_with_serde_json_on_every_ruby() {
    for version in RUBIES {
        // Only the scanner knows that old Rubies number control bytes in decimal.
        let dump = String::from_utf8(real_dump(version))
            .unwrap()
            .replace("\\u002", "u")
            .replace("\\u003", "u");
        let compact = |line: &str| {
            serde_json::from_str::<serde_json::Value>(line).unwrap().to_string() + "\n"
        };
        let (scanned, reading) = everything(piped(dump.clone()));
        let (parsed, _) = everything(piped(dump.lines().map(compact).collect::<String>()));
        assert_eq!(
            (scanned.len(), parsed.len()),
            (dump.lines().count(), dump.lines().count()),
            "{version}"
        );
        assert_eq!(
            scanned.iter().zip(&parsed).find(|(scanned, parsed)| scanned != parsed),
            None,
            "{version}"
        );
        assert!(!reading.is_damaged(), "{version}");
    }
}

#[test]
fn a_record_cut_at_any_byte_is_dropped_and_reported() {
    let whole = fixture_bytes("odd/flags-numbers.json");
    let lines: Vec<&[u8]> = whole.split_inclusive(|&byte| byte == b'\n').collect();
    for line in &lines[1..] {
        for end in 1..line.len() - 1 {
            let (found, reading) = everything(piped([lines[0], &line[..end]].concat()));
            assert_eq!(
                (found.len(), reading.cut, reading.first_skipped),
                (1, true, vec![2]),
                "{end}"
            );
        }
    }
}

#[test]
fn ruby_2_1_records_need_no_memsize() {
    let dump = r#"{"address":"0x7fc969137fe8", "type":"STRING", "class":"0x7fc9690b7780", "embedded":true, "bytesize":2, "value":"}}", "encoding":"UTF-8", "flags":{"wb_protected":true}}
{"address":"0x7fc969138010", "type":"NODE", "node_type":"NODE_CREF", "references":["0x7fc969137fe8"], "file":"a.rb", "line":3, "generation":7}
{"address":"0x7fc969138038", "type":"FLOAT", "class":"0x7fc9690b7781", "frozen":true, "value":"1.5"}
"#;
    let (found, reading) = everything(piped(dump));
    assert_eq!((found.len(), reading.is_damaged()), (3, false));
    assert!(found[1].contains(r#"Node, 0, Some(7), false)(Some("a.rb"), 3"#), "{}", found[1]);
}

#[test]
fn keys_of_a_later_ruby_are_passed_over() {
    let known =
        r#"{"address":"0x10", "type":"CLASS", "name":"A", "references":["0x20"], "memsize":40}"#;
    let later = known.replace(r#""A", "#, r#""A", "box":"main", "rank":-3, "hot":false, "#);
    assert_eq!(everything(piped(later)), everything(piped(known)));
}

#[test]
fn an_unreadable_reference_is_damage_but_its_object_counts() {
    let (found, reading) = everything(piped(
        r#"{"address":"0x10", "type":"ARRAY", "references":["0xZZ"], "memsize":40}"#,
    ));
    assert_eq!((found.len(), reading.skipped_lines), (1, 1));
}

#[test]
fn a_dump_that_shrinks_is_an_error() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let line = b"{\"address\":\"0x28\", \"type\":\"OBJECT\", \"memsize\":40}\n";
    file.write_all(&line.repeat(50_000)).unwrap();
    let source = Source::open(file.path(), std::sync::Arc::new(|_| {})).unwrap();
    file.as_file().set_len(25_000 * line.len() as u64).unwrap();
    let collector = || Collector { shown: Detail::Names, current: Vec::new(), chunks: Vec::new() };
    let error = read(source, Detail::Names, collector).err().unwrap();
    assert!(error.to_string().contains("shrank"), "{error}");
}
