//! `report` and `serve`, in a real browser and over plain HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use crate::chromium::Chromium;
use crate::support::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// The shop, with markup in a class's name and in a path.
fn hostile_shop() -> Scratch {
    let scratch = Scratch::new();
    let dump = unzstd(&shop()).replace("\"name\":\"Cart\"", &format!("\"name\":\"Cart{MARKUP}\""));
    scratch.write("dump.json", dump.replace("models/cart.rb", "models/</script>&cart.rb"));
    scratch
}

pub struct Server(Child, pub String);

impl Server {
    /// Serves `dump.json`. `flags` may also name earlier dumps.
    pub fn start(scratch: &Scratch, flags: &[&str]) -> Self {
        let mut child = scratch
            .command(&[&["serve"], flags, &["dump.json"]].concat())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self(child, url)
    }

    /// In `path`, `TOKEN` stands for the token.
    pub fn get(&self, host: &str, path: &str) -> String {
        let (address, token) =
            self.1.strip_prefix("http://").unwrap().trim_end_matches('/').split_once('/').unwrap();
        let (mut connection, mut response) =
            (std::net::TcpStream::connect(address).unwrap(), String::new());
        write!(
            connection,
            "GET {} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n",
            path.replace("TOKEN", token)
        )
        .unwrap();
        connection.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_report_leads_from_the_verdict_to_a_member() {
    let scratch = hostile_shop();
    scratch.run(&["report", "dump.json", "-o", "report.html"]).text();
    let Some(mut browser) = Chromium::start(&scratch) else { return };
    browser.open(&format!("file://{}", scratch.path("report.html").display()));
    assert_eq!(browser.text("h1"), scratch.json(&["leaks", "dump.json"])["summary"]);
    browser.click("#verdict", "Hash in Pricing");
    assert_has(&browser.text(":target"), "one member");
    browser.click(":target", "Object > Pricing > Hash");
    assert_has(&browser.text(":target + div"), "Hash (716 entries)");

    browser.go("document.querySelector('a[href=\"#generation-18\"]').click()");
    assert_has(&browser.text(":target"), "</script>&cart.rb:6");
    browser.evaluate("{ const search = document.querySelector('#by-class input'); search.value = 'onerror'; search.oninput() }");
    assert_eq!(
        browser.evaluate("document.querySelectorAll('#by-class tbody tr:not([hidden])').length"),
        1
    );
    assert_has(&browser.text("#by-class tbody"), MARKUP);
    browser.evaluate("document.querySelector('#by-site th:last-child button').click()");
    assert_has(&browser.text("#by-site tbody tr"), "(allocation tracer");
    let zoomed = "{ const frame = [...document.querySelectorAll('#retained button')].find(it => it.textContent == 'Pricing'); frame.click(); Math.round(parseFloat(frame.style.width)) }";
    assert_eq!(browser.evaluate(zoomed), 100);
    assert_eq!(browser.evaluate("document.images.length"), 0);

    scratch.run(&["report", &fixture("profiles/odd.dump"), "-o", "profile.html"]).text();
    browser.open(&format!("file://{}", scratch.path("profile.html").display()));
    assert_has(&browser.text("#flames"), "<script>alert(1)</script>#call");
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn the_explorer_leads_from_the_verdict_to_a_member_and_back() {
    let scratch = hostile_shop();
    let server = Server::start(&scratch, &[]);
    let Some(mut browser) = Chromium::start(&scratch) else { return };
    browser.open(&server.1);
    browser.click("#verdict", "Hash in Pricing");
    browser.click(":target", "Object > Pricing > Hash");
    assert_eq!(browser.text("h1"), "Hash (716 entries)");
    browser.click("#references", "Last");
    assert_has(&browser.text("#references"), "Page 29 of 29");
    browser.click("#references", "Cart");
    assert_eq!(browser.text("h1"), format!("Cart{MARKUP}"));
    assert_has(&browser.text("#referrers"), "Pricing::Quote");
    browser.click("#object", "Cart");
    assert_has(&browser.text("h1"), "716 objects");
    browser.go("history.back()");
    assert_has(&browser.text("#path"), "Pricing");
    browser.click("nav", "Dominator tree");
    browser.go("[...document.querySelectorAll('tr')].find(row => row.cells[3].textContent == 'Object').querySelector('a').click()");
    assert_has(&browser.text("#tree"), "Pricing");
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn the_server_wants_its_token_and_its_own_name_and_has_no_files() {
    let server = Server::start(&hostile_shop(), &[]);
    assert!(server.1.starts_with("http://127.0.0.1:"));
    for (host, path, status) in [
        ("localhost:9000", "/TOKEN/", 200),
        ("127.0.0.1", "/", 403),
        ("127.0.0.1", "/TOKENx/", 403),
        ("127.0.0.1", "//objects", 403),
        ("localhost.example.com", "/TOKEN/", 403),
        ("127.0.0.1", "/TOKEN/dump.json", 404),
        ("127.0.0.1", "/TOKEN/../dump.json", 404),
        ("127.0.0.1", "/TOKEN/object?at=0x1", 404),
        ("127.0.0.1", "/TOKEN/objects?page=x", 400),
        ("127.0.0.1", "/TOKEN/objects?page=18446744073709551615", 200),
    ] {
        assert!(
            server.get(host, path).starts_with(&format!("HTTP/1.1 {status} ")),
            "{host} {path}"
        );
    }
}

#[test]
fn string_contents_show_only_when_asked_for() {
    let scratch = hostile_shop();
    for flags in [&[][..], &["--show-strings"]] {
        let report = scratch.run(&[&["report", "dump.json"], flags].concat()).text();
        let listing = Server::start(&scratch, flags)
            .get("localhost", "/TOKEN/objects?class=String&gen=18&site=*cart.rb:5");
        assert_eq!(
            [report.contains("@example.com"), listing.contains("@example.com")],
            [!flags.is_empty(); 2]
        );
    }
}
