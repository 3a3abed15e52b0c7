//! Tells whether a query uses addresses only to join by. Then they need not be spelled as text.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::words::Query;

const ADDRESS_COLUMNS: [&str; 4] = ["address", "holder", "target", "dominator"];
/// What can stand around a condition without being a part of it.
const BEFORE: [&str; 3] = ["on", "and", "where"];
const AFTER: [&str; 14] = [
    "and", "where", "join", "inner", "left", "right", "full", "group", "order", "limit", "union",
    ")", ";", "",
];

pub fn only_matches_addresses(query: &Query) -> bool {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, &query.text).tokenize() else { return false };
    let mut words: Vec<String> = Vec::new();
    for token in tokens.iter().filter(|it| !matches!(it, Token::Whitespace(_))) {
        match token {
            // Without the name of its table.
            Token::Period => drop(words.pop()),
            _ => words.push(token.to_string().to_lowercase()),
        }
    }
    let words = Vec::from_iter(words.iter().map(String::as_str).chain([""]));
    let is_address = |word: &str| ADDRESS_COLUMNS.contains(&word);
    let matched = words.windows(5).map(|window| match *window {
        [before, left, "=", right, after] if BEFORE.contains(&before) && AFTER.contains(&after) => {
            2 * usize::from(is_address(left) && is_address(right))
        }
        ["using", "(", column, ")", _] => usize::from(is_address(column)),
        _ => 0,
    });
    let mentions = query.words.iter().filter(|word| is_address(&word.text)).count();
    !query.needs("*") && matched.sum::<usize>() == mentions
}

#[test]
fn an_address_that_can_show_in_the_answer_stays_text() {
    let join = "from refs r join objects o on o.address = r.TARGET";
    let is_match = |sql: String| only_matches_addresses(&Query::new(&sql));
    assert!(is_match(format!("select class, count(*) {join} group by 1")));
    assert!(is_match("select class from roots join objects using (address)".to_owned()));
    for columns in ["*", "o.*", "holder", "\"address\"", "max(r.holder)"] {
        assert!(!is_match(format!("select {columns} {join}")), "{columns}");
    }
    for more in ["|| 'x'", "where holder = '0x28'", "order by address"] {
        assert!(!is_match(format!("select class {join} {more}")), "{more}");
    }
}
