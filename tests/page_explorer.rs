//! What `serve` says about a heap is true, and agrees with the commands.

use serde_json::{Value, json};

use crate::chromium::Chromium;
use crate::pages::Server;
use crate::support::*;

fn explore(scratch: &Scratch, dump: &str, flags: &[&str]) -> Option<(Server, Chromium)> {
    scratch.write("dump.json", dump);
    let (server, mut browser) = (Server::start(scratch, flags), Chromium::start(scratch)?);
    browser.resize(800, 600);
    browser.open(&server.1);
    Some((server, browser))
}

fn search(browser: &mut Chromium, text: &str) {
    browser.search("header", text);
    browser.go("document.querySelector('header form').requestSubmit()");
}

#[test]
fn a_search_gives_shares_of_the_dump_and_finds_the_module_that_holds_the_leak() {
    let scratch = Scratch::new();
    let Some((_server, mut browser)) = explore(&scratch, &unzstd(&shop()), &[]) else { return };
    search(&mut browser, "pricing");
    let top = scratch.json(&["top", "dump.json", "--by", "class"]);
    let bytes = row(&top, "Pricing::Quote")["bytes"].as_f64().unwrap();
    let share = format!("{:.1}%", 100.0 * bytes / top["bytes"].as_f64().unwrap());
    assert_eq!(browser.texts("#by-class td")[1..], [&share, "716", "Pricing::Quote"]);

    let module = objects(&shop()).into_iter().find(|it| it["name"] == "Pricing").unwrap();
    browser.click("#named", "Pricing");
    assert_eq!(browser.text("h1"), "Pricing");
    assert_has(&browser.text("#object"), module["address"].as_str().unwrap());
}

#[test]
fn a_search_finds_strings_only_when_they_were_asked_for() {
    let has_address = |it: &&Value| it["value"].as_str().is_some_and(|it| it.contains("@example"));
    let expected = objects(&shop()).iter().filter(has_address).count();
    let scratch = Scratch::new();
    let Some((server, mut browser)) = explore(&scratch, &unzstd(&shop()), &[]) else { return };
    search(&mut browser, "@EXAMPLE");
    assert_has(&browser.text("main"), "The contents of strings were not searched");
    assert!(!server.get("localhost", "/TOKEN/search?q=%40example").contains("example.com"));

    let server = Server::start(&scratch, &["--show-strings"]);
    browser.open(&server.1);
    search(&mut browser, "@EXAMPLE");
    assert_eq!(browser.text("#strings h2").replace(',', ""), format!("Strings: {expected} found"));
    assert_has(&browser.text("#strings tbody"), "@example.com");
}

#[test]
fn the_pages_of_a_search_list_every_match() {
    let scratch = Scratch::new();
    let Some((_server, mut browser)) = explore(&scratch, &dump_of_many_lines(), &[]) else {
        return;
    };
    browser.search("#by-site", "many.rb");
    browser.click("#by-site output", "search them all");
    let mut found = browser.texts("#by-site tbody .path");
    while browser.text("#by-site .pager").contains("Next") {
        browser.click("#by-site .pager", "Next");
        found.extend(browser.texts("#by-site tbody .path"));
    }
    let top = scratch.json(&["top", "dump.json", "--by", "site"]);
    assert_eq!(found.len(), 260);
    assert_eq!(
        json!(found),
        Value::from_iter(rows(&top, "rows").iter().map(|it| it["name"].clone()))
    );
}

/// One object from each of 260 lines, which is more than a table of the overview shows.
fn dump_of_many_lines() -> String {
    let object = |line: u32| {
        let address = format!("{:#x}", 40 * line);
        json!({"address": address, "type": "OBJECT", "file": "many.rb", "line": line, "generation": 1, "memsize": 40 + line})
    };
    let root = json!({"type": "ROOT", "root": "vm", "references": ["0x28"]});
    [root].into_iter().chain((1..=260).map(object)).map(|it| format!("{it}\n")).collect()
}

#[test]
fn back_and_a_copied_url_keep_a_tables_order_search_and_place() {
    const STATE: &str = "{
        const box = document.querySelector('#by-class .scroll');
        const rows = [...box.querySelectorAll('tbody tr:not([hidden])')];
        const first = rows.find(row => row.offsetTop + row.offsetHeight / 2 > box.scrollTop + box.querySelector('thead').offsetHeight);
        [document.querySelector('#by-class input').value, rows.indexOf(first), rows.map(row => row.textContent)]
    }";
    let scratch = Scratch::new();
    let Some((_server, mut browser)) = explore(&scratch, &unzstd(&shop()), &[]) else { return };
    browser.search("#by-class", "e");
    browser.evaluate("document.querySelector('#by-class th:last-child button').click()");
    browser.evaluate("{ const rows = document.querySelectorAll('#by-class tbody tr:not([hidden])'); document.querySelector('#by-class .scroll').scrollTop = rows[9].offsetTop - rows[0].offsetTop }");
    let (before, page_top) = (browser.evaluate(STATE), browser.evaluate("scrollY"));
    assert_eq!((&before[0], &before[1]), (&json!("e"), &json!(9)));
    browser.click("#by-class", "Pricing::Quote");
    browser.go("history.back()");
    assert_eq!(browser.evaluate(STATE), before);
    wait_until(|| browser.evaluate("scrollY") == page_top);

    let url = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(url.as_str().unwrap());
    assert_eq!(browser.evaluate(STATE), before);
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

/// The shop's dump, spoiled in ways that each lose the holder of the object at `address`.
fn spoiled_dumps(address: &str) -> [(&'static str, String); 5] {
    let whole = unzstd(&shop());
    let without = |is_lost: &dyn Fn(&str) -> bool| {
        String::from_iter(whole.split_inclusive('\n').filter(|line| !is_lost(line)))
    };
    let end = whole.find(&format!("{{\"address\":\"{address}\"")).unwrap();
    let end = end + whole[end..].find('\n').unwrap() + 1;
    let holder = whole.lines().find(|line| line.contains("\"name\":\"Pricing\"")).unwrap();
    [
        ("cut within a line", whole[..end + 30].to_owned()),
        ("cut after a line", whole[..end].to_owned()),
        ("with an unreadable holder", whole.replace(holder, "unreadable")),
        ("without roots", without(&|line| line.starts_with("{\"type\":\"ROOT\""))),
        ("without the VM's root", without(&|line| line.contains("\"root\":\"vm\""))),
    ]
}

#[test]
fn a_live_object_is_never_garbage_because_its_holder_is_missing() {
    let is_cart = |it: &Value| it["file"].as_str().is_some_and(|it| it.ends_with("cart.rb"));
    let carts = Vec::from_iter(objects(&shop()).into_iter().filter(is_cart));
    let cart = &carts[carts.len() / 4];
    let address = cart["address"].as_str().unwrap();
    assert_eq!(json(&["inspect", &shop(), address])["reachable"], true);
    let scratch = Scratch::new();
    let Some(mut browser) = Chromium::start(&scratch) else { return };
    let mut unknown = 0;
    for (how, dump) in spoiled_dumps(address) {
        scratch.write("dump.json", dump);
        let inspected = scratch.json(&["inspect", "dump.json", address]);
        assert_ne!(inspected["reachable"], false, "{how}");
        let server = Server::start(&scratch, &[]);
        browser.open(&server.1);
        assert!(!browser.texts("dt").contains(&"garbage".to_owned()), "{how}");
        assert!(!browser.text("h1").starts_with("No leak"), "{how}");
        browser.open(&format!("{}objects?gen=untraced&page=9999", server.1));
        assert!(!browser.text("main").contains("garbage"), "{how}");
        if inspected["reachable"] == true {
            continue;
        }
        unknown += 1;
        assert_eq!(inspected["retained_bytes"], Value::Null, "{how}");
        browser.open(&format!("{}object?at={address}", server.1));
        for text in [browser.text("main"), scratch.run(&["inspect", "dump.json", address]).text()] {
            assert!(
                text.contains("unknown: it may be alive") && !text.contains("garbage"),
                "{how}"
            );
        }
        if how != "without roots" {
            let why = scratch.json(&["why", "dump.json", address]);
            assert_eq!([&why["garbage"]["objects"], &why["unknown"]["objects"]], [0, 1], "{how}");
            let text = scratch.run(&["why", "dump.json", address]).text();
            assert!(text.contains("Unknown: 1 object") && !text.contains("garbage"), "{how}");
        }
    }
    assert!(unknown >= 4, "only {unknown} of the dumps lost the holder");
}

/// Sizes of under a megabyte, as the pages spell them.
fn kilobytes(bytes: &Value) -> String {
    let size = bytes.as_f64().unwrap() / 1000.0;
    if size < 99.95 { format!("{size:.1} kB") } else { format!("{size:.0} kB") }
}

#[test]
fn a_suspect_and_the_page_that_it_links_to_explain_why_their_sizes_differ() {
    for (case, dumps, title, reason) in [
        ("leaky", 2..3, "Hash in Audit", "since something else holds its members too"),
        ("untraced", 0..3, "History::Revision", "what was added since the first dump"),
    ] {
        let (scratch, all) = (Scratch::new(), holders(case));
        let (newest, earlier) = all[dumps].split_last().unwrap();
        let earlier = Vec::from_iter(earlier.iter().map(String::as_str));
        let Some((_server, mut browser)) = explore(&scratch, &unzstd(newest), &earlier) else {
            return;
        };
        browser.click("#verdict", title);
        let suspect = browser.text(":target");
        browser.click(":target dl", "Object > ");
        let address = &browser.texts("#object dd")[0];
        let retained = kilobytes(&scratch.json(&["inspect", newest, address])["retained_bytes"]);
        let leaks = scratch.json(&[&["leaks"], &earlier[..], &[newest]].concat());
        let is_it = |it: &&Value| it["title"].as_str().unwrap().contains(title);
        let claimed = rows(&leaks, "suspects").iter().find(is_it).unwrap();
        let claimed = kilobytes(&claimed["retained_bytes"]);
        for text in [suspect, browser.text("#object")] {
            assert_has(&text, &format!("The verdict’s {claimed} is"));
            assert_has(&text, &format!("The one object at {address} retains {retained}"));
            assert_has(&text, reason);
        }
    }
}

#[test]
fn a_suspect_of_several_holders_says_that_its_link_shows_one_of_them() {
    let Some(scratch) = crate::ruby::with_ruby(&[]) else { return };
    let program = "require 'objspace'; ObjectSpace.trace_object_allocations_start
        Box = Struct.new(:items); BOXES = Array.new(3) { Box.new([]) }
        60.times { BOXES.each { |box| 20.times { box.items << 'x' * 100 } }; GC.start }
        File.open('dump.json', 'w') { |file| ObjectSpace.dump_all(output: file) }";
    scratch.write("app.rb", program);
    scratch.tool(&["ruby", "app.rb"]);
    let (server, Some(mut browser)) = (Server::start(&scratch, &[]), Chromium::start(&scratch))
    else {
        return;
    };
    browser.open(&server.1);
    browser.click("#suspect-1 dl", "Array");
    assert_has(&browser.text("#object"), "in 3 such holders together");
    assert_has(&browser.text("#object"), "since it is only one of those holders");
}
