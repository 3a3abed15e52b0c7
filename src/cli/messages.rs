//! Everything that goes to stderr.

use std::io::Write;

use anstyle::{AnsiColor, Style};

use crate::render::escape::printable;

pub fn note(text: &str) {
    say("note", Style::new().bold(), text);
}

pub fn warning(text: &str) {
    say("warning", AnsiColor::Yellow.on_default().bold(), text);
}

pub fn error(text: &str) {
    say("error", AnsiColor::Red.on_default().bold(), text);
}

/// Only a newline before an indent starts a line, so a name from the input cannot pose as a
/// message of its own.
fn say(label: &str, style: Style, text: &str) {
    let lines: Vec<_> = text.split("\n  ").map(printable).collect();
    // With stderr closed there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", lines.join("\n  "));
}
