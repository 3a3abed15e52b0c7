//! A recording has no secrets unless the user asks for them, and does not get into git.

use crate::ruby::*;
use crate::support::*;

/// Holds its environment's secret in each form that a dump shows, and 500 copies of one String.
const PROGRAM: &str = "secret = ENV['TOKEN']; $kept = [secret, secret.to_sym, %(\"#{secret}\\\\), (secret + ' ') * 100_000, { secret => 1 }]
    $copies = Array.new(500) { secret * 9 }";
const SECRET: &str = "hunter2-swordfish";

fn recorded_with_secret(flags: &str) -> Option<Scratch> {
    let scratch = with_ruby(&[])?;
    scratch.write("app.rb", PROGRAM);
    scratch.shell(&format!("TOKEN={SECRET} heapscope record -o out {flags} -- ruby app.rb")).text();
    Some(scratch)
}

fn has_secret(scratch: &Scratch) -> bool {
    listing(&processes(scratch)[0]).iter().map(|it| it.to_str().unwrap()).any(|path| {
        let text = if path.ends_with(".zst") { unzstd(path) } else { scratch.read(path) };
        text.contains(SECRET)
    })
}

#[test]
fn strings_are_left_out_unless_asked_for_and_keep_their_sizes_and_duplicates() {
    let mut duplicates = Vec::new();
    for flags in ["", "--no-fork", "--strings"] {
        let Some(scratch) = recorded_with_secret(flags) else { return };
        assert_eq!(has_secret(&scratch), flags == "--strings");
        let top = scratch.json(&["top", "out", "--by", "string", "--site", "app.rb:2"]);
        duplicates
            .push([&top["rows"][0]["objects"], &top["rows"][0]["bytes"]].map(|it| it.as_u64()));
        let text = scratch.run(&["top", "out", "--by", "string"]).text();
        assert_eq!(text.contains("`record --strings` keeps them"), flags != "--strings");
        let version = scratch.tool(&["ruby", "-e", "print RUBY_VERSION"]).unwrap();
        assert_has(&scratch.run(&["summary", "out"]).text(), &version);
    }
    assert_eq!(duplicates, [[Some(500), duplicates[2][1]]; 3]);
}

#[test]
fn git_ignores_a_recording_and_nothing_else() {
    let Some(scratch) = with_ruby(&[]) else { return };
    scratch.write("mine/notes.txt", "");
    if scratch.tool(&["git", "init"]).is_none() {
        return;
    }
    for directory in ["out", "mine"] {
        scratch.run(&["record", "-o", directory, "--", "ruby", "-e", "0"]).text();
    }
    let untracked =
        scratch.tool(&["git", "ls-files", "--others", "--exclude-standard", "out", "mine"]);
    assert_eq!(untracked.unwrap(), "mine/notes.txt\nmine/recording.json\n");
}
