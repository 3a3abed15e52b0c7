//! Splits the text of a query into its words, which tell what tables and columns it can need.
//! `sql` runs the query.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Location, Token, Tokenizer};

const BEFORE_WILDCARD: [&str; 5] = [",", ".", "select", "distinct", "all"];

pub struct Query {
    pub(super) text: String,
    /// Its names and keywords, and each `*` that asks for every column.
    pub(super) words: Vec<Word>,
}

pub(super) struct Word {
    /// In lower case, without quotes.
    pub text: String,
    /// Where it starts in the query, in bytes.
    pub offset: usize,
    pub is_quoted: bool,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let (mut tokens, mut words, mut previous) = (Vec::new(), Vec::new(), String::new());
        // On an error the tokens before it are kept. polars reports it when the query runs.
        _ = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens);
        for token in tokens.iter().filter(|it| !matches!(it.token, Token::Whitespace(_))) {
            let follows = std::mem::replace(&mut previous, token.to_string().to_lowercase());
            let (word, is_quoted) = match &token.token {
                Token::Word(word) => (word.value.to_lowercase(), word.quote_style.is_some()),
                // Neither `count(*)` nor a product asks for every column.
                Token::Mul if BEFORE_WILDCARD.contains(&&*follows) => ("*".to_owned(), false),
                _ => continue,
            };
            let Some(start) = offset_of(token.span.start, text) else { continue };
            words.push(Word { text: word, offset: start + usize::from(is_quoted), is_quoted });
        }
        Self { text: text.to_owned(), words }
    }

    pub(super) fn mentions(&self, word: &str) -> bool {
        self.words.iter().any(|it| it.text == word)
    }

    /// Whether the query may read `column`, by its name or with all the others.
    pub fn needs(&self, column: &str) -> bool {
        [column, "*", "columns", "natural", "table"].iter().any(|word| self.mentions(word))
    }

    pub fn needs_whole_records(&self) -> bool {
        ["refs", "length", "value", "reachable", "retained_bytes", "dominator"]
            .iter()
            .any(|name| self.needs(name))
    }
}

/// The byte offset in `text` of sqlparser's line and column, which both count from 1.
pub(super) fn offset_of(Location { line, column }: Location, text: &str) -> Option<usize> {
    let lines_before = text.split_inclusive('\n').take(line.checked_sub(1)? as usize);
    let start: usize = lines_before.map(str::len).sum();
    Some(start + text[start..].char_indices().nth(column.checked_sub(1)? as usize)?.0)
}
