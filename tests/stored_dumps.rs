//! How `record` stores dumps: in frames, and with their facts beside them.

use std::path::Path;

use crate::ruby::*;
use crate::support::*;

/// Three dumps that are big enough to get facts.
fn recorded() -> Option<(Scratch, Vec<String>)> {
    let scratch = with_ruby(&[])?;
    let code = r#"
        BALLAST = Array.new(3_500) { Array.new(2) { [Random.bytes(450)].pack("m0") } }
        LOG = []
        $stdout.sync = true
        3.times do
          3_000.times { |number| LOG << "entry #{number}" }
          system(ARGV[0], "snapshot", Process.pid.to_s, out: File::NULL)
        end
        exit!(0)"#;
    let ruby = ["ruby", "-e", code, env!("CARGO_BIN_EXE_heapscope")];
    scratch
        .run(&[&["record", "-o", "out", "--no-trace", "--strings", "--"][..], &ruby].concat())
        .text();
    let dumps = dumps(&processes(&scratch)[0]);
    Some((scratch, dumps))
}

#[test]
fn frames_read_as_zstd_reads_them_and_damage_is_never_silent() {
    let Some((scratch, dumps)) = recorded() else { return };
    let packed = std::fs::read(&dumps[0]).unwrap();
    assert!(packed.windows(4).filter(|it| it == b"\x28\xB5\x2F\xFD").count() > 4);
    scratch.write("plain.json", unzstd(&dumps[0]));
    let plain = scratch.run(&["top", "plain.json", "--by", "class", "--retained"]).text();
    for threads in ["1", "5"] {
        let top = ["top", "-", "--by", "class", "--retained", "--threads", threads];
        assert_eq!(scratch.pipe(&top, packed.clone()).text(), plain);
    }

    let whole = scratch.json(&["generations", "plain.json"])["objects"].as_u64();
    // A frame of heapscope's own, of 20 bytes, stands before each of zstd's.
    let between_frames = packed.windows(4).rposition(|it| it == b"\x28\xB5\x2F\xFD").unwrap() - 20;
    for length in [packed.len() / 2, between_frames, packed.len() - 1] {
        scratch.write("cut.zst", &packed[..length]);
        let cut = scratch.json(&["generations", "cut.zst"]);
        assert_eq!(cut["inputs"][0]["complete"], false);
        assert!(cut["objects"].as_u64() > Some(0) && cut["objects"].as_u64() <= whole);
    }
    let mut flipped = packed.clone();
    flipped[packed.len() * 3 / 4] ^= 1;
    scratch.pipe(&["generations", "-"], flipped).assert_refused("corrupt");
    scratch.pipe(&["generations", "-"], packed.repeat(2)).assert_refused("zstd -d");
}

#[test]
fn saved_facts_stand_in_for_a_dump_and_are_made_again_when_they_cannot() {
    let Some((scratch, dumps)) = recorded() else { return };
    let leaks = || scratch.run(&["leaks", "out", "--format", "json"]);
    let first = leaks().text();
    assert_has(&first, "Array in LOG");
    let facts = Path::new(&dumps[0]).with_file_name("0001.facts");
    let saved = std::fs::read(&facts).unwrap();

    let another_dumps = std::fs::read(facts.with_file_name("0002.facts")).unwrap();
    let another_builds = std::fs::read(fixture("frozen/dump-v1.facts")).unwrap();
    for unusable in [&saved[..saved.len() - 9], &another_dumps, &another_builds, b""] {
        std::fs::write(&facts, unusable).unwrap();
        assert_eq!(leaks().text(), first);
        assert_ne!(std::fs::read(&facts).unwrap(), unusable);
    }

    // Only a reader of the dump would see this.
    let mut packed = std::fs::read(&dumps[0]).unwrap();
    let middle = packed.len() / 2;
    packed[middle] ^= 1;
    std::fs::write(&dumps[0], packed).unwrap();
    assert_eq!(leaks().text(), first);
    std::fs::remove_file(facts).unwrap();
    leaks().assert_refused("corrupt");
}

#[test]
fn the_frozen_frames_have_the_objects_that_a_json_parser_finds() {
    for name in ["frames-v1.json.zst", "recording-v1-restarted/2/0001.json.zst"] {
        let dump = fixture(&format!("frozen/{name}"));
        let (report, objects) = (json(&["generations", &dump, "--strict"]), objects(&dump));
        assert_eq!(
            [&report["objects"], &report["bytes"]],
            [objects.len() as u64, sum(&objects, "memsize")]
        );
    }
}
