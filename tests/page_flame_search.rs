//! The search of a flame graph, in the report and in the SVG, gives the share that `top` gives.

use serde_json::{Value, json};

use crate::chromium::Chromium;
use crate::support::*;

/// Stacks and their samples. The application has only some of the samples, its middleware can be
/// folded, and `valid?` is too thin to draw, while as a pattern it would match `validate`.
fn web_stacks() -> Vec<(Vec<String>, u64)> {
    let frame = |name: &str, path: &str| format!("{name} - {path}:1");
    let library = |name: &str| frame(name, "/gems/rack-3.0.0/lib/rack.rb");
    let own = |name: &str| frame(name, "/srv/app/models/post.rb");
    let middleware = Vec::from_iter((1..=6).map(|it| library(&format!("Layer{it}#call"))));
    let request = |rest: &[String]| [&middleware[..], rest].concat();
    vec![
        (request(&[own("Posts#index"), own("Post#validate")]), 1_250),
        (request(&[own("Posts#index"), own("Post#valid?")]), 3),
        (request(&[own("Posts#index"), library("Array#each"), own("Post#title")]), 9_000),
        (request(&[own("Posts#index"), library("Array#each_slice")]), 3_327),
        (request(&[own("Posts#show"), library("Array#each"), library("Array#each")]), 3_620),
        (vec![library("Reactor#run"), library("Integer#*")], 2_800),
    ]
}

fn with_stacks(stacks: &[(Vec<String>, u64)]) -> Scratch {
    let scratch = Scratch::new();
    let lines = stacks.iter().map(|(frames, samples)| format!("{} {samples}\n", frames.join(";")));
    scratch.write("stacks", String::from_iter(lines));
    scratch
}

/// What the search box under `selector` answers to each of `texts`.
fn answers(browser: &mut Chromium, selector: &str, texts: &[&str]) -> Vec<String> {
    // Chromium limits how often a page may change its URL, and says so on the console.
    browser.evaluate("history.replaceState = () => {}");
    browser.strings(&format!(
        "{}.map(text => {{
            const box = document.querySelector('{selector} input');
            box.value = text;
            box.dispatchEvent(new Event('input'));
            return document.querySelector('{selector} output').textContent;
        }})",
        json!(texts)
    ))
}

/// The least and the most that an answer allows, in percent.
fn bounds(answer: &str) -> (f64, f64) {
    let shares = answer.split(' ').filter_map(|word| word.strip_suffix('%')?.parse().ok());
    let shares: Vec<f64> = shares.collect();
    assert!(!shares.is_empty(), "{answer}");
    (shares[0], shares[shares.len() - 1])
}

/// Searches for every method that `top` lists.
fn assert_agrees_with_top(browser: &mut Chromium, selector: &str, top: &Value) {
    let methods = rows(top, "rows");
    let names = Vec::from_iter(methods.iter().map(|it| it["name"].as_str().unwrap()));
    let percent = |samples: u64| 100.0 * (samples as f64 / top["samples"].as_f64().unwrap());
    assert!(!names.is_empty());
    // A page spells a control character as Ruby's `inspect` does, and that is what a user types.
    let spell = |name: &&str| name.replace('\n', "\\n").replace('\t', "\\t").replace('\x1b', "\\e");
    let typed = Vec::from_iter(names.iter().map(spell));
    let typed = Vec::from_iter(typed.iter().map(String::as_str));
    for (name, answer) in names.iter().zip(answers(browser, selector, &typed)) {
        let namesakes = methods.iter().filter(|it| it["name"] == *name);
        let totals = Vec::from_iter(namesakes.map(|it| it["total"].as_u64().unwrap()));
        if let [total] = totals[..] {
            let share = format!("{:.1}% of the whole profile", percent(total));
            assert!(answer.starts_with(&share), "{selector}, {name}: {answer} is not {share}");
        } else {
            let (least, most) = bounds(&answer);
            assert!(least + 0.05 >= percent(*totals.iter().max().unwrap()), "{name}: {answer}");
            assert!(most - 0.05 <= percent(totals.iter().sum()), "{name}: {answer}");
        }
    }
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn every_method_has_tops_share_in_each_graph_of_a_report() {
    let scratch = with_stacks(&web_stacks());
    let recorded = ["v0.2.28-wall-raw.dump", "others/vernier-threads.json.gz"];
    let recorded = recorded.map(|name| fixture(&format!("profiles/{name}")));
    for input in ["stacks", &recorded[0], &recorded[1]] {
        let top = scratch.json(&["top", input]);
        let Some(mut browser) = Chromium::showing(&scratch, &["report", input], "report.html")
        else {
            return;
        };
        for graph in ["#app-flames", "#flames", "#reversed"] {
            assert_agrees_with_top(&mut browser, graph, &top);
        }
    }
}

#[test]
fn every_method_has_tops_share_in_each_kind_of_svg() {
    let (scratch, recorded) =
        (with_stacks(&web_stacks()), fixture("profiles/v0.2.28-wall-raw.dump"));
    let Some(mut browser) = Chromium::start(&scratch) else { return };
    scratch.write("base", scratch.read("stacks").replace(" 9000", " 4000"));
    let cases: [(&str, &[&str], &[&str]); 8] = [
        ("stacks", &[], &["--fold-middleware"]),
        ("stacks", &[], &["--reverse"]),
        ("stacks", &[], &["--base", "base"]),
        ("stacks", &[], &["--limit", "3"]),
        ("stacks", &["--gem", "app"], &[]),
        ("stacks", &["--focus", "Posts#show"], &[]),
        (&recorded, &[], &["--timeline"]),
        (&fixture("profiles/odd.dump"), &[], &[]),
    ];
    for (number, (input, filters, flags)) in cases.into_iter().enumerate() {
        let name = format!("{number}.svg");
        scratch.run(&[&["flame", input, "-o", &name], filters, flags].concat()).text();
        browser.open(&format!("file://{}", scratch.path(name).display()));
        let top = scratch.json(&[&["top", input], filters].concat());
        assert_agrees_with_top(&mut browser, "#bar", &top);
    }
}

#[test]
fn text_is_never_a_pattern_and_folded_frames_are_owned_up_to() {
    let scratch = with_stacks(&web_stacks());
    let Some(mut browser) = Chromium::showing(&scratch, &["report", "stacks"], "report.html")
    else {
        return;
    };
    let texts = ["valid?", "array#", "Layer3", "index|show", "/index|show/", "/(/", "all"];
    assert_eq!(
        answers(&mut browser, "#flames", &texts),
        [
            "0.0% of the whole profile is in Post#valid?. This graph folds or leaves out all of those frames.",
            "79.7% of the whole profile is in 2 methods.",
            "86.0% of the whole profile is in Layer3#call. This graph folds or leaves out all of those frames.",
            "No method matches. For a regular expression, write /pattern/.",
            "As a pattern: 86.0% of the whole profile is in 2 methods.",
            "That is not a valid regular expression.",
            "86.0% of the whole profile is in 6 methods. This graph folds or leaves out all of those frames.",
        ]
    );
    let tooltip = "[...document.querySelectorAll('#app-flames .flame button')].find(it => it.textContent == 'Posts#index').title";
    assert_has(browser.evaluate(tooltip).as_str().unwrap(), "(67.9%)");
}

#[test]
fn a_profile_too_large_for_the_page_gets_true_bounds() {
    let stack = |it: u64| {
        let frames = [format!("Caller{}#run", it % 7), format!("Generated::Template{it}#render")];
        (frames.to_vec(), 1 + it % 3)
    };
    let stacks = Vec::from_iter((0..25_000).map(stack));
    let scratch = with_stacks(&stacks);
    let Some(mut browser) = Chromium::showing(&scratch, &["flame", "stacks"], "flame.svg") else {
        return;
    };
    let texts = ["Template1", "#render", "3#r", "Caller", "Generated::Template24999#render"];
    let whole: u64 = stacks.iter().map(|it| it.1).sum();
    for (text, answer) in texts.iter().zip(answers(&mut browser, "#bar", &texts)) {
        let matching = stacks.iter().filter(|it| it.0.iter().any(|frame| frame.contains(text)));
        let share = 100.0 * matching.map(|it| it.1).sum::<u64>() as f64 / whole as f64;
        let (least, most) = bounds(&answer);
        assert!(least <= share && share <= most, "{text} has {share}: {answer}");
    }
}

#[test]
fn a_heaps_graph_bounds_the_share_of_a_class() {
    let (scratch, top) = (Scratch::new(), json(&["top", &shop(), "--by", "class"]));
    let Some(mut browser) = Chromium::showing(&scratch, &["report", &shop()], "report.html") else {
        return;
    };
    let bytes = row(&top, "Pricing::Quote")["bytes"].as_f64().unwrap();
    let share = 100.0 * bytes / top["bytes"].as_f64().unwrap();
    let answer = &answers(&mut browser, "#flames", &["Pricing::Quote"])[0];
    let (least, most) = bounds(answer);
    assert!(least - 0.05 <= share && share <= most + 0.05, "{share}: {answer}");
}
