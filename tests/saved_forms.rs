//! However a dump was saved, it gives the clean file's result.

use std::io::Write;

use serde_json::Value;

use crate::support::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn saved_forms(clean: &str) -> Vec<(&'static str, Vec<u8>)> {
    let values: Vec<Value> =
        clean.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let each = |spell: &dyn Fn(&Value) -> String| {
        values.iter().map(|value| spell(value) + "\n").collect::<String>()
    };
    let sorted = |value: &Value| {
        let mut value = value.clone();
        value.sort_all_objects();
        value.to_string()
    };
    let crlf = clean.replace('\n', "\r\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>()
    };
    let lines: Vec<&str> = clean.lines().collect();
    vec![
        ("bom", format!("\u{FEFF}{clean}").into()),
        ("crlf", crlf.clone().into()),
        ("cr", clean.replace('\n', "\r").into()),
        ("blank lines", format!("\n \n{}", clean.replace('\n', "\n\n")).into()),
        ("trailing spaces", clean.replace('\n', " \t\n").into()),
        ("indented", clean.replace('\n', "\n  ").into()),
        ("no final newline", clean.trim_end().into()),
        ("log line", format!("[INFO] heap dump follows:\n{clean}").into()),
        ("log text before the first record", format!("dumping...{clean}").into()),
        (
            "log prefix on every line",
            lines.iter().map(|line| format!("web.1 | {line}\n")).collect::<String>().into(),
        ),
        ("utf-16le", utf16(&format!("\u{FEFF}{crlf}"), u16::to_le_bytes)),
        ("utf-16be without bom", utf16(clean, u16::to_be_bytes)),
        ("gzipped utf-16", gzip(&utf16(&format!("\u{FEFF}{clean}"), u16::to_le_bytes))),
        ("gzipped twice with bom", gzip(&gzip(format!("\u{FEFF}{clean}").as_bytes()))),
        ("compact", each(&Value::to_string).into()),
        ("sorted keys", each(&sorted).into()),
        ("pretty", each(&|value| format!("{value:#}")).into()),
        (
            "pretty below a json log line",
            format!("{{\"level\":\"info\"}}\n{}", each(&|value| format!("{value:#}"))).into(),
        ),
        ("one array", serde_json::to_vec(&values).unwrap()),
        ("pretty array", serde_json::to_vec_pretty(&values).unwrap()),
        ("lines wrapped as an array", format!("[\n{}\n]\n", lines.join(",\n")).into()),
        ("types in lower case", clean.replace("\"STRING\"", "\"string\"").into()),
        ("numbers with a point", clean.replace(", \"flags\":{", ".0, \"flags\":{").into()),
        (
            "lines reversed",
            lines.iter().rev().map(|line| format!("{line}\n")).collect::<String>().into(),
        ),
    ]
}

#[test]
fn every_saved_form_gives_the_clean_result() {
    let scratch = Scratch::new();
    let commands = [
        &["generations"][..],
        &["flame", "--format", "folded"],
        &["leaks", "--gen", "18", "--format", "csv"],
    ];
    let results =
        || commands.map(|command| scratch.run(&[command, &["dump.json"]].concat()).text());
    let clean = unzstd(&shop());
    scratch.write("dump.json", &clean);
    let expected = results();
    for (form, bytes) in saved_forms(&clean) {
        scratch.write("dump.json", bytes);
        assert_eq!(results(), expected, "{form}");
        let strict = scratch.run(&["generations", "dump.json", "--strict"]);
        assert_eq!(
            strict.code,
            if form.contains("log") { 2 } else { 0 },
            "{form}: {}",
            strict.stderr
        );
    }
}

#[test]
fn crlf_conversion_does_not_change_a_path_with_a_newline() {
    let crlf =
        std::fs::read_to_string(fixture("odd/file-newline.json")).unwrap().replace('\n', "\r\n");
    let top = Scratch::new().pipe(&["top", "-", "--format", "json", "--strict"], crlf).json();
    assert!(rows(&top, "rows").iter().any(|row| row["file"] == "SELECT *\nFROM orders"), "{top:#}");
}

#[test]
fn any_folder_name_will_do_and_is_remembered() {
    use std::os::unix::ffi::OsStrExt;
    for folder in ["my dumps (copy 2)".as_bytes(), "Naë-缔睬".as_bytes(), b"a\nb [*]"] {
        let scratch = Scratch::new();
        let path = std::path::Path::new(std::ffi::OsStr::from_bytes(folder)).join("HEAP.TXT");
        scratch.write(&path, std::fs::read(shop()).unwrap());
        assert!(scratch.command(&["generations"]).arg(&path).output().unwrap().status.success());
        assert_has(&scratch.run(&["leaks", "--gen", "18"]).text(), "pricing.rb:6");
    }
}

#[test]
fn a_fifo_is_read_like_a_file() {
    let scratch = Scratch::new();
    let fifo = scratch.path("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    std::thread::spawn(move || std::fs::write(fifo, std::fs::read(shop()).unwrap()).unwrap());
    assert_eq!(scratch.run(&["generations", "fifo"]).text(), run(&["generations", &shop()]).text());
}

#[test]
fn compressed_data_that_is_cut_is_damage_and_corrupt_data_is_an_error() {
    let clean = unzstd(&shop());
    for whole in [gzip(clean.as_bytes()), zstd::encode_all(clean.as_bytes(), 1).unwrap()] {
        let cut = Scratch::new()
            .pipe(&["generations", "-", "--format", "json"], &whole[..whole.len() - 3]);
        assert_has(&cut.stderr, "cut short");
        assert_eq!(cut.json()["inputs"][0]["complete"], false);
    }
    let mut corrupt = gzip(clean.as_bytes());
    let checksum = corrupt.len() - 6;
    corrupt[checksum] ^= 1;
    Scratch::new().pipe(&["generations", "-"], corrupt).assert_refused("gzip data is corrupt");
}

#[test]
fn what_is_no_dump_is_refused_with_the_reason() {
    let cases: [(&[u8], &str); 6] = [
        (b"", "it is empty"),
        (b"hello\nworld\n", "ObjectSpace.dump_all"),
        (b"{\"name\":\"package\",\"type\":\"module\"}", "no heap dump record"),
        (b"\x04\x08{\x06:\x0cversionf\x081.2", "heapscope top"),
        (b"\xFD7zXZ\0\0", "xz -dc"),
        (&[b'['; 100_000], "no heap dump record"),
    ];
    for (bytes, reason) in cases {
        Scratch::new().pipe(&["generations", "-"], bytes).assert_refused(reason);
    }
    run(&["generations", "missing.json"]).assert_refused("missing.json: cannot read");
}

#[test]
fn two_dumps_in_one_file_are_refused_with_the_line_between_them() {
    let once = unzstd(&shop());
    let twice = Scratch::new().pipe(&["generations", "-"], once.repeat(2));
    twice.assert_refused(&format!("another dump begins at line {}", once.lines().count() + 1));
}

#[test]
fn a_dump_that_is_cut_at_the_end_of_a_line_passes_no_check() {
    for version in RUBIES {
        let dump = unzstd(&ruby_dump(version));
        let lines = Vec::from_iter(dump.split_inclusive('\n'));
        let check = |kept: usize| {
            Scratch::new().pipe(&["check", "-", "--max-bytes", "1GB"], lines[..kept].concat())
        };
        assert_eq!(check(lines.len()).code, 0, "{version}");
        check(lines.len() / 2).assert_refused("cut short");
    }
}

#[test]
fn a_dump_whose_holder_has_a_broken_record_is_not_cleared() {
    let broken = unzstd(&shop()).replace("\"name\":\"Pricing\"", "\"name\":\"Pricing\"\n");
    let report = Scratch::new().pipe(&["leaks", "-", "--format", "json"], broken).json();
    assert_eq!(report["verdict"], "unknown");
}
