//! The pages can be read in a narrow window, and set code, names and charts as what they are.

use serde_json::json;

use crate::chromium::Chromium;
use crate::support::*;

/// The words in the page that are broken across lines, apart from at `/`, `::` and `#`.
const BROKEN_WORDS: &str = r"{
    const [walker, broken] = [document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT), []];
    while (walker.nextNode()) {
        const node = walker.currentNode;
        for (const word of node.data.matchAll(/[\w.-]+(:\d+)?/g)) {
            const range = document.createRange();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
        }
    }
    broken
}";

#[test]
fn at_800_pixels_no_name_or_line_number_breaks_and_no_table_overflows() {
    let scratch = Scratch::new();
    let file = "/gems/activerecord-7.1.3.4/lib/active_record/connection_adapters/postgresql/database_statements.rb";
    let name =
        "ActiveRecord::ConnectionAdapters::PostgreSQL::DatabaseStatements#internal_exec_query";
    scratch.write("stacks", format!("main - /srv/app/main.rb:1;{name} - {file}:1234 1234567\n"));
    for input in ["stacks", &shop(), &fixture("frozen/recording-v1")] {
        let Some(mut browser) = Chromium::showing(&scratch, &["report", input], "report.html")
        else {
            return;
        };
        assert_eq!(browser.strings(BROKEN_WORDS), [""; 0], "{input}");
        let overflowing = "[...document.querySelectorAll('.scroll, html')].filter(it => it.scrollWidth > it.clientWidth).map(it => it.parentNode.id ?? 'page')";
        assert_eq!(browser.strings(overflowing), [""; 0], "{input}");
    }
}

#[test]
fn the_header_never_hides_the_heading_that_a_link_leads_to() {
    let (scratch, recording) = (Scratch::new(), fixture("frozen/recording-v1"));
    let Some(mut browser) = Chromium::showing(&scratch, &["report", &recording], "report.html")
    else {
        return;
    };
    let is_clear = "document.querySelector(':target').getBoundingClientRect().top >= document.querySelector('header').getBoundingClientRect().bottom";
    for width in [800, 420] {
        browser.resize(width, 600);
        wait_until(|| {
            browser.evaluate(&format!("innerWidth == {width} && parseInt(document.documentElement.style.getPropertyValue('--header-height')) == document.querySelector('header').offsetHeight")) == true
        });
        for label in browser.texts("nav a") {
            browser.click("nav", &label);
            assert_eq!(browser.evaluate(is_clear), true, "{label} at {width}");
        }
    }
}

#[test]
fn source_stands_apart_from_its_path_and_backticks_from_the_input_stay() {
    let scratch = Scratch::new();
    let (source, class) = ("@items = `ls` + '<b>' # `x`", "Odd `name` <i>");
    scratch.write(
        "dump.json",
        unzstd(&shop()).replace("\"name\":\"Cart\"", &format!("\"name\":\"{class}\"")),
    );
    for file in ["models/cart.rb", "services/pricing.rb"] {
        scratch.write(format!("source/app/{file}"), format!("{source}\n").repeat(20));
    }
    let arguments = ["report", "dump.json", "--source-root", "source"];
    let Some(mut browser) = Chromium::showing(&scratch, &arguments, "report.html") else { return };
    assert_eq!(browser.text("#suspect-1 .source"), source);
    let is_below_path = "{ const it = document.querySelector('#suspect-1 .source'); it.offsetTop > it.parentNode.offsetTop + 10 }";
    assert_eq!(browser.evaluate(is_below_path), true);
    assert_has(&browser.text("#by-class tbody"), class);
    assert_has(&browser.text("#suspect-1"), class);
    assert_eq!(browser.texts("main b, td i, dd i, td code"), [""; 0]);
}

#[test]
fn what_a_sentence_has_between_backticks_is_set_as_code() {
    let scratch = Scratch::new();
    let (untraced, without_stacks) =
        (&holders("untraced")[2], fixture("profiles/v0.2.28-wall.json"));
    for (input, code) in [(untraced, "heapscope generations"), (&without_stacks, "raw: true")] {
        let Some(mut browser) = Chromium::showing(&scratch, &["report", input], "report.html")
        else {
            return;
        };
        assert!(browser.texts("code").contains(&code.to_owned()), "{input}");
        assert!(!browser.text("main").contains('`'), "{input}");
    }
}

#[test]
fn the_chart_of_generations_has_a_scale_that_gives_each_bars_value() {
    let (scratch, objects) = (Scratch::new(), objects(&shop()));
    let Some(mut browser) = Chromium::showing(&scratch, &["report", &shop()], "report.html") else {
        return;
    };
    let scale = browser.text("#generations .scale").replace(',', "");
    let full: f64 = scale.strip_suffix(" objects").unwrap().parse().unwrap();
    let height = "{ const bar = document.querySelector('a[href=\"#generation-18\"]'); bar.firstChild.offsetHeight / bar.offsetHeight }";
    let read_off = full * browser.evaluate(height).as_f64().unwrap();
    let born = objects.iter().filter(|it| it["generation"] == 18).count() as f64;
    assert!((read_off - born).abs() < 0.02 * full, "{read_off} for {born}");
    let are_under_their_bars = "[...document.querySelectorAll('#generations .ticks span')].map(tick => {
        const middle = (it) => it.getBoundingClientRect().x + it.getBoundingClientRect().width / 2;
        const bar = document.querySelector(`#generations a[title^='Generation ${tick.textContent}:']`);
        return Math.abs(middle(tick) - middle(bar)) < 3;
    }).slice(0, 4)";
    assert_eq!(browser.evaluate(are_under_their_bars), json!([true, true, true, true]));
}

#[test]
fn the_svg_has_a_search_box_in_plain_view_that_takes_typing() {
    let scratch = Scratch::new();
    let Some(mut browser) = Chromium::showing(&scratch, &["flame", &shop()], "heap.svg") else {
        return;
    };
    let is_in_plain_view = "{ const it = document.getElementById('query'), box = it.getBoundingClientRect(); getComputedStyle(it).opacity == 1 && box.width > 150 && document.elementFromPoint(box.right - 5, box.y + 5) == it }";
    assert_eq!(browser.evaluate(is_in_plain_view), true);
    browser.search("#bar", "cart.rb");
    assert_has(&browser.text("#matched"), "of this graph matches");
    let url = browser.evaluate("location.href");
    browser.open("about:blank");
    browser.open(url.as_str().unwrap());
    wait_until(|| browser.evaluate("document.getElementById('query').value") == "cart.rb");
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}
