//! Ways in which a page could mislead, each tried in a real browser.

use crate::chromium::Chromium;
use crate::pages::Server;
use crate::support::*;

/// 20,000 samples under 80 frames of middleware. `Array#[]` has half: 4,000 in one frame, and the rest
/// in frames too small to draw. `Own#act` has no self time.
fn deep_and_wide() -> Scratch {
    let trunk =
        Vec::from_iter((0..80).map(|it| format!("step{it} - /gems/rack-3.0.0/a.rb:1"))).join(";");
    let trunk = format!("{trunk};Own#act - /srv/app/own.rb:3");
    let thin =
        (0..6_000).map(|it| format!("{trunk};thin{it} - /gems/ar-7.0.0/a.rb:1;Array#[] 1\n"));
    let scratch = Scratch::new();
    scratch.write(
        "stacks",
        format!("{trunk};Array#[] 4000\n{trunk};rest 10000\n{}", String::from_iter(thin)),
    );
    scratch
}

fn is_in_view(browser: &mut Chromium, element: &str) -> bool {
    let test = format!(
        "{{ const box = {element}.getBoundingClientRect(); box.top >= 0 && box.bottom <= innerHeight && box.right <= innerWidth }}"
    );
    browser.evaluate(&test) == true
}

#[test]
fn a_profiles_search_finds_the_applications_method_and_says_what_it_lacks() {
    let scratch = deep_and_wide();
    let Some(mut browser) = Chromium::showing(&scratch, &["report", "stacks"], "report.html")
    else {
        return;
    };
    browser.search("#by-method", "own#act");
    assert_has(&browser.text("#by-method tbody"), "Own#act");
    assert_has(
        &browser.text("#by-method output"),
        "1 of 1500 rows. Not on this page: 4,583 more methods",
    );
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn an_svgs_search_is_literal_exact_and_the_same_after_a_zoom() {
    let scratch = deep_and_wide();
    let Some(mut browser) = Chromium::showing(&scratch, &["flame", "stacks"], "flame.svg") else {
        return;
    };
    let frame =
        "[...document.querySelectorAll('#frames g')].find(it => it.textContent.startsWith('rest'))";
    assert!(is_in_view(&mut browser, frame));
    let matched = |browser: &mut Chromium, text: &str| {
        browser
            .evaluate(&format!("search({text:?}); document.getElementById('matched').textContent"))
    };
    let exact = "50.0% of the whole profile is in Array#[]. This graph folds or leaves out some of those frames.";
    assert_eq!(matched(&mut browser, "Array#[]"), exact);
    browser.evaluate(&format!("zoom({frame})"));
    assert_eq!(matched(&mut browser, "Array#[]"), exact);
    assert_eq!(
        matched(&mut browser, "/^step7.$/"),
        "As a pattern: 100.0% of the whole profile is in 10 methods."
    );
    browser.evaluate("scrollTo(0, 500)");
    wait_until(|| {
        ["query", "matched"]
            .iter()
            .all(|id| is_in_view(&mut browser, &format!("document.getElementById('{id}')")))
    });
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn a_reports_flame_graph_has_a_search_a_reset_and_a_zoom_in_its_url() {
    let scratch = deep_and_wide();
    let Some(mut browser) = Chromium::showing(&scratch, &["report", "stacks"], "report.html")
    else {
        return;
    };
    browser.search("#flames", "Array#[]");
    assert_has(&browser.text("#flames output"), "50.0% of the whole profile");
    assert_eq!(browser.text("#flames .found"), "Array#[]");
    let frame = "[...document.querySelectorAll('#flames .flame button')].find(it => it.textContent == 'rest')";
    browser.go(&format!("{frame}.click()"));
    let link = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(link.as_str().unwrap());
    assert_eq!(browser.evaluate(&format!("{frame}.style.width")), "100%");
    browser.go("document.querySelector('#flames .reset').click()");
    assert_eq!(browser.evaluate(&format!("{frame}.style.width")), "50%");
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

/// Much is left of generations 1 to 6, nothing of 10 to 19, and little of the others up to 30.
fn booted_dump() -> String {
    let objects = |generation: u32| match generation {
        ..=6 => 300,
        10..=19 => 0,
        _ => 2,
    };
    let births =
        (1..=30).flat_map(|generation| std::iter::repeat_n(generation, objects(generation)));
    let addresses =
        Vec::from_iter((1..=births.clone().count()).map(|it| format!("\"{:#x}\"", 40 * it)));
    let records = addresses.iter().zip(births).map(|(address, generation)| {
        format!(r#"{{"address":{address}, "type":"OBJECT", "file":"a.rb", "line":{generation}, "generation":{generation}, "memsize":40}}"#) + "\n"
    });
    format!(r#"{{"type":"ROOT", "root":"vm", "references":[{}]}}"#, addresses.join(", "))
        + "\n"
        + &String::from_iter(records)
}

#[test]
fn boot_is_marked_and_empty_generations_have_their_place() {
    let scratch = Scratch::new();
    scratch.write("dump.json", booted_dump());
    let text = scratch.run(&["generations", "dump.json"]).text();
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert_has(&words, "boot 1..6 1,800 72.0 kB 7 2");
    assert_has(&words, "10..19 0 0 B");
    assert!(!scratch.run(&["generations", "dump.json", "--limit", "0"]).text().contains("boot 1"));

    let Some(mut browser) = Chromium::showing(&scratch, &["report", "dump.json"], "report.html")
    else {
        return;
    };
    assert_eq!(browser.evaluate("document.querySelectorAll('#generations .bars a').length"), 30);
    assert_has(&browser.text("#generations .axis"), "grey is boot");
    let is_boot = |at: u32| {
        format!("document.querySelectorAll('#generations .bars a')[{at}].matches('.boot')")
    };
    assert_eq!([0, 5, 29].map(|at| browser.evaluate(&is_boot(at))), [true, true, false]);
}

#[test]
fn a_recordings_report_fits_800_pixels_and_says_why_its_totals_differ() {
    let (scratch, recording) = (Scratch::new(), fixture("frozen/recording-v1"));
    let Some(mut browser) = Chromium::showing(&scratch, &["report", &recording], "report.html")
    else {
        return;
    };
    let overflow = "{ const it = document.querySelector('#trend .scroll'); [it.scrollWidth - it.clientWidth, document.body.scrollWidth > innerWidth] }";
    assert_eq!(browser.evaluate(overflow), serde_json::json!([0, false]));
    for section in ["#by-class", "#flames"] {
        assert_has(&browser.text(section), "the allocation tracer (4.2 MB)");
    }
}

fn explore(scratch: &Scratch) -> Option<(Server, Chromium)> {
    std::fs::copy(shop(), scratch.path("dump.json")).unwrap();
    let (server, mut browser) = (Server::start(scratch, &[]), Chromium::start(scratch)?);
    browser.resize(800, 300);
    browser.open(&server.1);
    Some((server, browser))
}

#[test]
fn the_explorer_searches_everything_and_back_keeps_a_filter() {
    let scratch = Scratch::new();
    let Some((_server, mut browser)) = explore(&scratch) else { return };
    browser.search("#by-class", "Quote");
    browser.click("#by-class", "Pricing::Quote");
    browser.go("history.back()");
    let is_in_step = "{ const text = document.querySelector('#by-class input').value; [...document.querySelectorAll('#by-class tbody tr')].every(row => row.hidden != row.textContent.includes(text)) }";
    wait_until(|| browser.evaluate(is_in_step) == true);

    browser.search("header", "pricing");
    browser.go("document.querySelector('header form').requestSubmit()");
    assert_has(&browser.text("#by-site"), "app/services/pricing.rb:6");
    browser.click("#by-class", "Pricing::Quote");
    assert_has(&browser.text("h1"), "716 objects");
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn the_tree_keeps_its_place_and_its_last_row_leads_to_the_rest() {
    let scratch = Scratch::new();
    let Some((_server, mut browser)) = explore(&scratch) else { return };
    browser.click("nav", "Dominator tree");
    browser.go("[...document.querySelectorAll('#tree .key a')].at(-1).click()");
    wait_until(|| is_in_view(&mut browser, "document.querySelector('tr:target')"));
    assert_has(&browser.text("tr:target"), "close");

    let rest = browser.text("#tree tbody tr:last-child a");
    browser.go("document.querySelector('#tree tbody tr:last-child a').click()");
    let count = rest.trim_start_matches('(').split(' ').next().unwrap();
    assert!(browser.text("h1").starts_with(&format!("{count} objects")), "{rest}");
}
