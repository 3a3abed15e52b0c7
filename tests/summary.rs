//! `summary` of a heap dump, against `GC.stat` from the same moment.

use serde_json::Value;

use crate::support::*;

#[test]
fn pages_and_slots_are_those_of_gc_stat() {
    for version in ["2.7.2", "3.4.8"] {
        let saved: Value = serde_json::from_slice(
            &std::fs::read(fixture(&format!("rubies/ruby-{version}-full.gcstat.json"))).unwrap(),
        )
        .unwrap();
        let summary = json(&["summary", &ruby_dump(&format!("{version}-full"))]);
        let pools = rows(&summary["fragmentation"], "pools");
        assert_eq!(saved["stat"]["heap_eden_pages"], sum(pools, "pages"));
        // Up to 2.7 the File being written is left out of the dump.
        assert_eq!(
            saved["stat"]["heap_available_slots"],
            sum(pools, "slots") + u64::from(version == "2.7.2")
        );
        assert!(
            saved["stat"]["heap_live_slots"].as_u64().unwrap().abs_diff(sum(pools, "used_slots"))
                < 50
        );
        for (saved, pool) in saved["stat_heap"].as_object().unwrap().values().zip(pools) {
            assert_eq!(
                [&saved["slot_size"], &saved["heap_eden_pages"], &saved["heap_eden_slots"]],
                [&pool["slot_size"], &pool["pages"], &pool["slots"]]
            );
        }
    }
}

#[test]
fn compaction_could_free_the_pages_that_packing_would_empty() {
    let object = |page: u64| {
        format!(
            r#"{{"address":"{:#x}", "type":"OBJECT", "slot_size":80, "memsize":80}}"#,
            page << 16
        )
    };
    let dump = format!(
        "{{\"type\":\"ROOT\", \"root\":\"vm\", \"references\":[\"0x10000\", \"0x20000\"]}}\n{}",
        [1, 2, 3].map(object).join("\n")
    );
    let summary = Scratch::new().pipe(&["summary", "-", "--format", "json"], dump).json();
    let pool = &summary["fragmentation"]["pools"][0];
    assert_eq!(
        [&pool["pages"], &pool["used_slots"], &pool["live_slots"], &pool["freeable_bytes"]],
        [3, 3, 2, 2 * 65_536]
    );
}

#[test]
fn version_garbage_and_the_biggest_holder_are_right_on_every_ruby() {
    // The README's unreachable objects, less the seven that a finalizer holds on 3.4 and 4.0.
    for (version, garbage) in RUBIES.into_iter().zip([1, 2, 0, 0, 1, 1, 1, 1]) {
        let summary = json(&["summary", &ruby_dump(version)]);
        assert_eq!(
            (&summary["ruby"]["version"], &summary["garbage"]["objects"]),
            (&version.into(), &garbage.into())
        );
        assert_eq!(summary["holders"][0]["holder"]["label"], "Hash (500 entries)", "{version}");
    }
}

#[test]
fn rss_is_split_into_what_the_dump_explains_and_the_rest() {
    let rss = &json(&["summary", &shop(), "--rss", "3GB"])["rss"];
    assert_eq!(sum([rss], "explained_bytes") + sum([rss], "unexplained_bytes"), 3_000_000_000);
    assert_has(&run(&["summary", &shop(), "--rss", "3 GiB"]).text(), "MALLOC_ARENA_MAX");
    assert_has(&run(&["summary", &shop(), "--rss", "20MB"]).text(), "That much is usual");
    assert_has(&run(&["summary", &shop(), "--rss", "1MB"]).text(), "is less than");
    run(&["summary", &shop(), "--rss", "lots"]).assert_refused("such as 200MB");
}
