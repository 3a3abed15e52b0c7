//! Rewrites a query so that it gives the same rows in the same order on every run.
//!
//! polars returns groups, joins and unions in hash order, which differs from run to run. Sorting
//! the result is not enough, since `limit` has chosen its rows by then. So each `select` of those
//! kinds is given an `order by` of all its columns, and they are added to any `order by` there is.

use std::ops::ControlFlow;

use sqlparser::ast::*;
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserOptions};

const EVERY_COLUMN: &str = "COLUMNS(*)";

/// The rewritten query, or `None` if it does not parse or cannot be written out again.
pub fn made_repeatable(sql: &str) -> Option<String> {
    let original = parse(sql)?;
    let mut statement = original.clone();
    _ = VisitMut::visit(&mut statement, &mut Sorter);
    let text = if statement == original { sql.to_owned() } else { statement.to_string() };
    // sqlparser prints a few things wrongly, such as `- -1` as a comment.
    (parse(&text)? == statement).then_some(text)
}

/// Parses one statement with the settings that polars uses.
fn parse(sql: &str) -> Option<Statement> {
    let options = ParserOptions::new().with_trailing_commas(true);
    let parser = Parser::new(&GenericDialect).with_options(options);
    let [statement] = parser.try_with_sql(sql).ok()?.parse_statements().ok()?.try_into().ok()?;
    Some(statement)
}

/// Sorts every query whose order can show in the result. That leaves out a subquery of `in` or
/// `exists` that has no limit, which polars can turn into a join only if it has no `order by`.
struct Sorter;

impl VisitorMut for Sorter {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            sort_if_unordered(&mut table.query);
        }
        if query.order_by.is_some() {
            break_ties(query);
        } else if query.limit_clause.is_some() || query.fetch.is_some() {
            sort_if_unordered(query);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        if let TableFactor::Derived { subquery, .. } = table {
            sort_if_unordered(subquery);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<()> {
        if let Statement::Query(query) = statement {
            sort_if_unordered(query);
        }
        ControlFlow::Continue(())
    }
}

/// Whether polars returns these rows in hash order, and not in that of the table.
fn is_shuffled(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => {
            select.group_by != GroupByExpr::Expressions(Vec::new(), Vec::new())
                || select.distinct.is_some()
                || select.from.len() > 1
                || select.from.iter().any(|table| !table.joins.is_empty())
        }
        SetExpr::Query(inner) => inner.order_by.is_none() && is_shuffled(&inner.body),
        other => matches!(other, SetExpr::SetOperation { .. }),
    }
}

/// Turns `select … limit 2` into `(select …) order by columns(*) limit 2`. With the brackets, polars
/// sorts the result and not the much bigger table that a `distinct` or a `count` reads.
fn sort_if_unordered(query: &mut Query) {
    if query.order_by.is_none() && is_shuffled(&query.body) {
        let inner = Query { with: None, limit_clause: None, fetch: None, ..query.clone() };
        *query.body = SetExpr::Query(Box::new(inner));
        let kind = OrderByKind::Expressions(Vec::from_iter(ascending(EVERY_COLUMN)));
        query.order_by = Some(OrderBy { kind, interpolate: None });
    }
}

/// Adds the result's columns to the end of the query's `order by`.
fn break_ties(query: &mut Query) {
    let Some(OrderBy { kind: OrderByKind::Expressions(terms), .. }) = &mut query.order_by else {
        return;
    };
    let is_by_all = terms.iter().all(|term| term.expr.to_string().eq_ignore_ascii_case("all"));
    if is_by_all {
        return;
    }
    match query.body.as_select().map(|select| &select.projection) {
        Some(items) if items.iter().all(is_one_column) => {
            terms.extend((1..=items.len()).filter_map(|number| ascending(&number.to_string())));
        }
        _ => terms.extend(ascending(EVERY_COLUMN)),
    }
}

fn is_one_column(item: &SelectItem) -> bool {
    !matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
        && !item.to_string().to_lowercase().contains("columns(")
}

fn ascending(column: &str) -> Option<OrderByExpr> {
    let parser = Parser::new(&GenericDialect).try_with_sql(&format!("{column} NULLS FIRST"));
    parser.ok()?.parse_order_by_expr().ok()
}
