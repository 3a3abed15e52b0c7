//! Follows the README and each page of the guide as a reader would, in a copy of the checkout.
//!
//! Every line of a `sh` block is run and must succeed. In a `console` block the lines after `$ ` are
//! run, and the others must be in the output: one after another, except where `...` leaves some out.
//! A `toml` block is saved as `heapscope.toml`. The reader's own application, which the pages call
//! `bundle exec ...` or process 4711, is played by a small Ruby program.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use crate::ruby::{Running, listing, program, with_ruby};
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Reader {
    scratch: Scratch,
    /// Where the page's `cd` commands have led.
    directory: PathBuf,
}

impl Reader {
    fn new() -> Self {
        let scratch = Scratch::new();
        let copy = format!(
            "mkdir .git fixtures && cp -R '{ROOT}/example' . && cp -R '{ROOT}/fixtures/shop' '{ROOT}/fixtures/profiles' fixtures"
        );
        scratch.shell(&copy).text();
        scratch
            .write("bin/bundle", format!("#!/bin/sh\nexec ruby '{}'\n", program("slow_shop.rb")));
        std::fs::set_permissions(scratch.path("bin/bundle"), PermissionsExt::from_mode(0o755))
            .unwrap();
        Self { directory: scratch.path(""), scratch }
    }

    fn follow(&mut self, page: &str) {
        for block in page.split("```").skip(1).step_by(2) {
            match block.split_once('\n').unwrap() {
                ("sh", commands) => commands.lines().for_each(|it| self.run_and_compare(it, "")),
                ("console", session) => {
                    for exchange in format!("\n{session}").split("\n$ ").skip(1) {
                        let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                        self.run_and_compare(command, shown);
                    }
                }
                ("toml", text) => self.scratch.write(self.directory.join("heapscope.toml"), text),
                ("diff", change) => assert_applies_to_the_example(change),
                (language, _) => panic!("nothing checks a `{language}` block"),
            }
        }
    }

    fn run_and_compare(&mut self, command: &str, shown: &str) {
        if let Some(directory) = command.strip_prefix("cd ") {
            return self.directory.push(directory);
        }
        let Some(outcome) = self.run(command) else { return };
        let is_failed_check = shown.starts_with("Failed") || shown.starts_with("::error");
        assert_eq!(outcome.code, i32::from(is_failed_check), "{command}: {outcome:?}");
        assert!(is_excerpt(shown, &outcome.stdout), "{command} printed:\n{}", outcome.stdout);
        // `record` passes on the program's exit code even if it has recorded nothing.
        if command.contains("heapscope record") {
            assert_has(&outcome.stderr, "note: recorded");
        }
    }

    /// `None` if the command cannot run here.
    fn run(&self, command: &str) -> Option<Outcome> {
        if command == "cargo test" {
            // That is what is running now.
            return None;
        }
        if command.contains("heapscope profile") {
            with_ruby(&["stackprof"])?;
        } else if command.contains("4711") {
            crate::attach::with_tracing(&[])?;
        } else if command.contains("bundle exec") {
            with_ruby(&[])?;
        }
        let mut command = command.replace("cargo run --release --", "heapscope");
        let mut server = command.contains("4711").then(|| self.start_server(&command));
        if let Some(server) = &mut server {
            let briefly = Regex::new(r"--for \w+").unwrap().replace(&command, "--for 2s");
            command = briefly.replace("4711", &server.line());
        }
        let directory = self.directory.display();
        let outcome =
            self.scratch.shell(&format!("PATH=$PWD/bin:$PATH; cd '{directory}'; {command}"));
        server.iter_mut().for_each(|server| assert_eq!(server.code(), Some(0)));
        Some(outcome)
    }

    /// It prints its process id. `profile` needs one that is being recorded, and the other commands attach.
    fn start_server(&self, command: &str) -> Running {
        let server = program("slow_shop.rb");
        if command.contains("heapscope profile") {
            let record = ["record", "-o", "out", "--no-trace", "--", "ruby", &server, "serve"];
            return Running::start(self.scratch.command(&record));
        }
        let mut ruby = std::process::Command::new("ruby");
        ruby.args([&server, "serve"]);
        Running::start(ruby)
    }
}

/// Whether `output` begins with `shown`, in which `...` stands for any text.
fn is_excerpt(shown: &str, output: &str) -> bool {
    let tidy = |text: &str| Vec::from_iter(text.lines().map(str::trim_end)).join("\n");
    let shown = tidy(shown).replace("...\n", "...");
    let pattern = Vec::from_iter(shown.split("...").map(regex_lite::escape)).join(".*");
    Regex::new(&format!("(?s)^{pattern}")).unwrap().is_match(&tidy(output))
}

/// The lines that a suggested fix keeps or removes must be those of one of the example's files.
fn assert_applies_to_the_example(change: &str) {
    let old_lines = change.lines().filter(|line| !line.starts_with('+'));
    let old = Vec::from_iter(old_lines.map(|line| line.get(1..).unwrap_or(""))).join("\n");
    let folders = listing(&Path::new(ROOT).join("example/app"));
    let mut files = folders.iter().flat_map(|folder| listing(folder));
    assert!(files.any(|file| std::fs::read_to_string(file).unwrap().contains(&old)), "{change}");
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    listing(&Path::new(ROOT).join("docs").join(folder))
}

#[test]
fn the_readme_works_as_it_says() {
    Reader::new().follow(&read("README.md"));
}

#[test]
fn each_walkthrough_works_as_it_says() {
    let pages = pages_in("guide");
    assert!(!pages.is_empty());
    pages.iter().for_each(|page| Reader::new().follow(&read(page)));
}

#[test]
fn an_excerpt_may_leave_lines_out_only_where_it_says_so() {
    let output = "one\ntwo  \nthree\nfour\n";
    assert!(
        ["", "one\ntwo\n", "one\n...\nfour\n", "...\nthr...\n"]
            .iter()
            .all(|it| is_excerpt(it, output))
    );
    assert!(
        !["two\n", "one\nthree\n", "...\nfour\n...\none\n"].iter().any(|it| is_excerpt(it, output))
    );
}

#[test]
fn no_command_hides_in_a_sentence_where_it_would_not_be_run() {
    let command = Regex::new("`heapscope [a-z]+ [^`]+`").unwrap();
    for page in pages_in("guide").into_iter().chain(["README.md".into()]) {
        assert_eq!(command.find(&read(&page)).map(|it| it.as_str()), None, "{}", page.display());
    }
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|it: char| !(it.is_alphanumeric() || it == '-' || it == '_'), "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):# ]*)(?:#([^)]+))?\)").unwrap();
    let others =
        ["README.md", "CHANGELOG.md", "example/README.md"].map(|it| Path::new(ROOT).join(it));
    for page in ["guide", "reference", "method"].into_iter().flat_map(pages_in).chain(others) {
        for found in link.captures_iter(&read(&page)) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = |anchor: &str| anchors(&read(&target)).iter().any(|it| it == anchor);
            let is_there = target.exists() && found.get(2).is_none_or(|it| has_anchor(it.as_str()));
            assert!(is_there, "{} links to {}", page.display(), &found[0]);
        }
    }
}
