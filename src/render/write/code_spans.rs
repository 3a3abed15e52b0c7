//! Finds the code in a report's sentences, so that HTML can set it apart.
//!
//! Sentences mark code with backticks, but they also quote the input, which can have backticks of
//! its own: Ruby has a method named ``Kernel#` ``, and a command line may run `` `ls` ``. So only a
//! backtick at the start of a word opens code, and none does inside quotation marks.

use crate::render::page::BEFORE_SOURCE;

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Words(&'a str),
    /// What stood between backticks.
    Code(&'a str),
    /// A line of the user's program.
    Source(&'a str),
}

/// Like [`of_sentence`], but a field may also be `file:line` and the source of that line.
pub fn of_field(text: &str) -> Vec<Piece<'_>> {
    match text.split_once(BEFORE_SOURCE) {
        Some((site, source)) if ends_in_line_number(site) => {
            vec![Piece::Words(site), Piece::Source(source)]
        }
        _ => of_sentence(text),
    }
}

fn ends_in_line_number(site: &str) -> bool {
    site.rsplit_once(':').is_some_and(|(_, line)| line.parse::<i64>().is_ok())
}

pub fn of_sentence(text: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut words_start, mut position) = (Vec::new(), 0, 0);
    while let Some(offset) = text[position..].find(['`', '"', '\'']) {
        let start = position + offset;
        position = start + 1;
        let Some(end) = closing_mark(text, start) else { continue };
        position = end + 1;
        if text[start..].starts_with('`') {
            pieces.push(Piece::Words(&text[words_start..start]));
            pieces.push(Piece::Code(&text[start + 1..end]));
            words_start = position;
        }
    }
    pieces.push(Piece::Words(&text[words_start..]));
    pieces.retain(|piece| *piece != Piece::Words(""));
    pieces
}

/// Where the backtick or quotation mark at `start` is closed, if the two enclose whole words.
fn closing_mark(text: &str, start: usize) -> Option<usize> {
    let end = start + 1 + text[start + 1..].find(&text[start..=start])?;
    let (before, inside, after) = (&text[..start], &text[start + 1..end], &text[end + 1..]);
    let starts_word = before.is_empty() || before.ends_with([' ', '(']);
    let ends_word = !after.starts_with(char::is_alphanumeric);
    (starts_word && ends_word && !inside.is_empty() && inside.trim() == inside).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::Piece::{Code, Source, Words};
    use super::*;

    #[test]
    fn backticks_around_words_mark_code() {
        assert_eq!(
            of_sentence("`top` lists Ruby's own (`--gem 'ruby'`)."),
            [Code("top"), Words(" lists Ruby's own ("), Code("--gem 'ruby'"), Words(").")]
        );
    }

    #[test]
    fn backticks_from_the_input_stay() {
        for text in [
            "Kernel#` and Kernel.`",
            "in `require' and in `load'",
            "ruby -e 'puts `ls`'",
            "String \"run `ls` now\"",
            "``` é ` ",
        ] {
            assert_eq!(of_sentence(text), [Words(text)]);
        }
        assert_eq!(of_field("a.rb:7   x << `ls`"), [Words("a.rb:7"), Source("x << `ls`")]);
    }
}
