//! Tells whether a query uses addresses only to join by. Then they need not be spelled as text.

use std::ops::ControlFlow;

use sqlparser::ast::{BinaryOperator, Expr, visit_expressions};

use super::order::parse;
use super::sql::Query;

const ADDRESS_COLUMNS: [&str; 4] = ["address", "holder", "target", "dominator"];

pub fn only_matches_addresses(query: &Query) -> bool {
    let Some(statement) = parse(&query.text).filter(|_| !query.needs("*")) else { return false };
    let mut matched = 0;
    _ = visit_expressions(&statement, |expression| {
        if let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = expression
            && is_address(left)
            && is_address(right)
        {
            matched += 2;
        }
        ControlFlow::<()>::Continue(())
    });
    matched == query.words.iter().filter(|word| ADDRESS_COLUMNS.contains(&&*word.text)).count()
}

fn is_address(expression: &Expr) -> bool {
    let name = match expression {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        _ => None,
    };
    name.is_some_and(|name| ADDRESS_COLUMNS.contains(&&*name.value.to_lowercase()))
}
