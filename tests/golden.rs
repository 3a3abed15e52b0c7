//! Whole outputs, compared with the files in `tests/golden`. After a change that is meant, run
//! `INSTA_UPDATE=always cargo test golden` and read the diff before committing it.

use regex_lite::Regex;

use crate::cases;
use crate::pages::Server;
use crate::support::Outcome;

fn compare(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("golden");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, text));
}

fn replace(text: &str, pattern: &str, with: &str) -> String {
    Regex::new(pattern).unwrap().replace_all(text, with).into_owned()
}

/// Without the style and scripts, and with a line for each row. Of a long run of like lines, the
/// first few stay and a checksum stands for the rest.
fn readable_markup(markup: &str) -> String {
    const KEPT: usize = 12;
    let markup = replace(markup, r"(?s)<style.*?</style>|<script.*?</script>", "");
    let markup = replace(&markup, r"(<tr>|<button |<dt>|<a [^>]*aria-label|<g[ >])", "\n$1");
    let lines: Vec<&str> = markup.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
    let mut text = String::new();
    for run in lines.chunk_by(|a, b| a.get(..3) == b.get(..3)) {
        let (kept, rest) = run.split_at(run.len().min(KEPT));
        text += &(kept.join("\n") + "\n");
        if !rest.is_empty() {
            let mut checksum = flate2::Crc::new();
            checksum.update(rest.concat().as_bytes());
            text += &format!("({} more, CRC {:08x})\n", rest.len(), checksum.sum());
        }
    }
    text
}

fn transcript(line: &str, Outcome { code, mut stdout, stderr }: Outcome) -> String {
    if stdout.contains("</html>") || stdout.contains("</svg>") {
        stdout = readable_markup(&stdout);
    } else if line.starts_with("heapscope redact") {
        // The key of the hashes is random.
        stdout = replace(&stdout, "[0-9a-f]{32}", "HASH");
    }
    format!("$ {line}\n{stdout}--- stderr\n{stderr}--- exit {code}\n")
}

fn compare_cases_of(command: &str) {
    let cases: Vec<_> = cases::of(command).collect();
    assert!(!cases.is_empty());
    for case in cases {
        for format in case.formats {
            let name = [case.name, format].join(".");
            let text = transcript(&case.command_line(format), case.run(format));
            compare(name.trim_end_matches('.'), &text);
        }
    }
}

macro_rules! golden {
    ($($command:ident)*) => {$(
        #[test]
        fn $command() {
            compare_cases_of(stringify!($command));
        }
    )*};
}

golden!(generations leaks summary top why inspect flame diff check diagnose trend report export query);
golden!(redact record snapshot help);

#[test]
fn serve() {
    let scratch = cases::scratch();
    std::fs::copy(scratch.path("fixtures/shop/dump.json.zst"), scratch.path("dump.json")).unwrap();
    let server = Server::start(&scratch, &[]);
    for (name, page) in [
        ("overview", ""),
        ("object", "object?at=0x7faa1614ecf0"),
        ("objects", "objects?class=Cart&page=2"),
        ("tree", "tree?open=0x7faa3128fd38"),
        ("missing", "object?at=0x1"),
    ] {
        let response = server.get("localhost", &format!("/TOKEN/{page}"));
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let status = head.lines().next().unwrap();
        compare(&format!("serve-{name}"), &format!("/{page}\n{status}\n{}", readable_markup(body)));
    }
}
