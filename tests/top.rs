//! `top` and the heap filters, against the graph that `fixtures/rubies/make.rb` builds.

use crate::ruby::with_ruby;
use crate::support::*;

#[test]
fn classes_have_the_counts_that_the_script_made_on_every_ruby() {
    for version in RUBIES {
        let top = json(&["top", &ruby_dump(version), "--by", "class"]);
        // Special's one instance has a singleton class.
        for (name, count) in [
            ("Shop::Order", 500),
            ("Shop::Item", 1000),
            ("Shop::Special", 1),
            ("(anonymous Class)", 1),
        ] {
            assert_eq!(row(&top, name)["objects"], count, "{name} on {version}");
        }
        assert!(
            !rows(&top, "rows").iter().any(|row| row["name"].as_str().unwrap().contains("0x")),
            "{version}"
        );
    }
}

#[test]
fn odd_names_are_read_as_ruby_meant_them() {
    let cases = [
        ("class-name-quote", "class", "row<\"users\">"),
        ("class-name-escaped", "class", "row<\"users\">"),
        ("real-class-name-quote", "class", "row<\"users\">"),
        ("class-name-newline", "class", "fake\nclass"),
        ("class-name-sjis", "class", "K\u{FFFD}\\"),
        ("address-padded", "class", "Order"),
        ("windows-constructed", "class", "Order"),
        ("struct-quote", "type", "DATA no \"dsize\""),
        ("method-quote", "method", "test \"total\" rounds"),
        ("method-newline", "method", "two\nlines"),
        ("method-nul-bytes", "method", "gr\u{FFFD}\u{FFFD}\u{FFFD}\u{FFFD}e"),
    ];
    for (file, key, name) in cases {
        let top = json(&["top", &fixture(&format!("odd/{file}.json")), "--by", key]);
        assert!(row(&top, name)["objects"].as_u64() > Some(0));
    }
}

#[test]
fn vm_internals_are_split_and_the_tracer_is_labelled() {
    let path = ruby_dump("3.4.8");
    let (top, objects) = (json(&["top", &path, "--by", "type"]), objects(&path));
    let bytes_where = |key: &str, value: &str| {
        sum(objects.iter().filter(|object| object[key] == value), "memsize")
    };
    assert_eq!(row(&top, "IMEMO iseq")["bytes"], bytes_where("imemo_type", "iseq"));
    assert_eq!(row(&top, "DATA proc")["bytes"], bytes_where("struct", "proc"));
    let tracer = bytes_where("struct", "ObjectTracing/allocation_info_tracer");
    assert_eq!(
        row(&json(&["top", &path]), "(allocation tracer: profiling overhead)")["bytes"],
        tracer
    );
    assert_eq!(json(&["generations", &path])["profiling_overhead_bytes"], tracer);
}

#[test]
fn duplicate_strings_are_ranked_by_waste_with_their_site() {
    for version in RUBIES {
        let top = json(&["top", &ruby_dump(version), "--by", "string"]);
        let payload = &top["rows"][0];
        assert_eq!(
            (&payload["name"], &payload["wasted_bytes"]),
            (&"p".repeat(1000).into(), &(499 * 1041).into()),
            "{version}"
        );
        assert_eq!(payload["sites"][0]["line"], 16);
        assert_eq!(row(&top, "same-text")["objects"], 200, "{version}");
        let blob = row(&top, &format!("{}…", "b".repeat(1024)));
        assert!(
            blob["objects"].as_u64() >= Some(11) && blob["wasted_bytes"].as_u64() < Some(500),
            "{version}: {blob}"
        );
        let strings: Vec<_> = objects(&ruby_dump(version))
            .into_iter()
            .filter(|object| object["type"] == "STRING")
            .collect();
        assert_eq!(sum(rows(&top, "rows"), "bytes"), sum(&strings, "memsize"));
    }
}

#[test]
fn string_contents_appear_only_where_asked_for() {
    for command in [&["top", "--by", "class"][..], &["top"], &["leaks", "--gen", "0.."], &["flame"]]
    {
        let text = run(&[command, &[&shop(), "--limit", "0", "--format", "json"]].concat()).text();
        assert!(!text.contains("example.com"), "{command:?}");
    }
    assert_has(&run(&["top", &shop(), "--by", "string", "--limit", "0"]).text(), "example.com");
}

#[test]
fn shapes_are_counted_by_the_name_that_made_them() {
    let shape = |id, parent, name| {
        format!(
            r#"{{"address":"0x{id}0", "type":"SHAPE", "id":{id}, "parent_id":{parent}, "shape_type":"IVAR","edge_name":"{name}", "edges":0, "memsize":40}}"#
        )
    };
    let object = r#"{"address":"0x900", "type":"OBJECT", "shape_id":2, "memsize":80}"#.to_owned();
    let dump = [shape(1, 0, "@id"), shape(2, 1, "@memo"), shape(3, 0, "@memo"), object].join("\n");
    let top = Scratch::new().pipe(&["top", "-", "--by", "shape", "--format", "csv"], dump).text();
    assert_eq!(top, "shapes,bytes,objects,instance_variable\n2,80,1,'@memo\n1,0,0,'@id\n");
    assert_has(&run(&["top", &ruby_dump("3.1.2"), "--by", "shape"]).stderr, "Ruby 3.2");
}

#[test]
fn filters_choose_the_same_objects_in_every_command() {
    let path = ruby_dump("3.4.8");
    let at_line_16 = objects(&path).iter().filter(|object| object["line"] == 16).count();
    let cases = [
        (&["--class", "Shop::Order"][..], 500),
        (&["--class", "Shop::Order", "--class", "Shop::It*"], 1500),
        (&["--site", "make.rb:16"], at_line_16),
        (&["--site", "/srv/app", "--gem", "app", "--type", "object", "--class", "Shop::Span"], 10),
    ];
    for (filter, count) in cases {
        for command in [&["top"][..], &["generations"], &["leaks", "--gen", "0.."]] {
            assert_eq!(
                json(&[command, &[&path], filter].concat())["objects"],
                count,
                "{command:?} {filter:?}"
            );
        }
        assert_eq!(json(&[&["flame", &path, "--by", "objects"], filter].concat())["total"], count);
    }
}

#[test]
fn a_filter_that_matches_nothing_says_what_is_near() {
    let cases = [
        (["--class", "Qoute"], "near: Pricing::Quote"),
        (["--site", "pricing.rb:7"], "near: app/services/pricing.rb:6"),
        (["--site", "prcing.rb"], "near: app/services/pricing.rb"),
        (["--type", "strng"], "near: STRING"),
        (["--gem", "apps"], "near: app"),
        (["--gen", "9999"], "nearest with survivors: "),
    ];
    for (filter, advice) in cases {
        let outcome = run(&[&["top", &shop()][..], &filter].concat());
        assert_eq!(outcome.code, 0);
        assert_has(&outcome.stderr, advice);
    }
    run(&["top", &shop(), "--gen", "25..18"]).assert_refused("try 18..25");
}

#[test]
fn a_limit_holds_in_every_format_and_what_it_left_out_is_owned_up_to() {
    let top = json(&["top", &shop(), "--by", "class", "--sort", "objects", "--limit", "3"]);
    assert_eq!((rows(&top, "rows").len(), &top["rows"][0]["name"]), (3, &"String".into()));
    assert_eq!(top["objects"], sum(rows(&top, "rows").iter().chain([&top["omitted"]]), "objects"));
    let lines = |format| run(&["top", &shop(), "--limit", "3", "--format", format]).text();
    assert_eq!(["csv", "text", "markdown"].map(|format| lines(format).lines().count()), [4, 6, 7]);
    assert_has(&lines("text"), "more sites)");
}

#[test]
fn sites_are_short_unless_asked_for_whole() {
    assert_has(&run(&["top", &shop()]).text(), "  app/models/cart.rb:6\n");
    assert_has(
        &run(&["top", &shop(), "--full-paths"]).text(),
        "  /srv/shop/app/models/cart.rb:6\n",
    );
}

#[test]
fn a_top_level_constant_belongs_to_whoever_set_it_even_untraced() {
    let Some(scratch) = with_ruby(&[]) else { return };
    scratch.write("gems/atlas-1.2.0/lib/atlas.rb", "MAPS = Array.new(30) { 'm' * 100_000 }");
    scratch.write("lazy.rb", "File.write('was_loaded', ''); LAZY = 1");
    let program = "require './gems/atlas-1.2.0/lib/atlas'
        autoload :LAZY, './lazy.rb'
        def Object.const_source_location(*); File.write('was_called', ''); end
        POSTCODES = Array.new(50) { 'p' * 100_000 }
        module Rates; TABLE = Array.new(20) { 'r' * 100_000 }; end";
    scratch.write("main.rb", program);
    scratch.run(&["record", "-o", "out", "--no-trace", "--", "ruby", "main.rb"]);
    let top = scratch.json(&["top", "out", "--by", "owner"]);
    let megabytes = |owner| row(&top, owner)["bytes"].as_u64().unwrap() / 1_000_000;
    assert_eq!([megabytes("app"), megabytes("atlas-1.2.0")], [7, 3], "{top:#}");
    assert!(!scratch.path("was_loaded").exists() && !scratch.path("was_called").exists());
}
