//! `max-bytes` and `max-objects`.

use super::outcome::{Amount, Contributor, RuleResult};
use super::rules::HeapBudget;
use crate::analysis::top::retained::{self, TopOptions};
use crate::analysis::top::{Measure, Row, TopKey};
use crate::graph::Graph;

use crate::select::grouping::GroupKey;
use crate::select::population::{Chosen, HOW_TO_TRACE};
use crate::util::error::{Error, Result};
use crate::util::shell::word;

pub fn judge(budgets: &[HeapBudget], graph: &Graph) -> Result<Vec<RuleResult>> {
    if budgets.iter().any(|budget| budget.retained) {
        graph.require_roots("what objects retain")?;
    }
    let heap = &graph.heap;
    let key = if heap.catalog.is_traced() { GroupKey::Site } else { GroupKey::Class };
    let mut results = Vec::new();
    for HeapBudget { filter, retained, max_bytes, max_objects } in budgets {
        if filter.needs_tracing() && !heap.catalog.is_traced() {
            return Err(Error::input(
                &heap.reading.path,
                format!("the budget for {filter} cannot be judged: {HOW_TO_TRACE}"),
            ));
        }
        let chosen = Chosen::by(heap, filter);
        let subject = if filter.is_empty() { "the heap".to_owned() } else { filter.to_string() };
        for (rule, measure, limit) in [
            ("max-bytes", Measure::Bytes, max_bytes),
            ("max-objects", Measure::Objects, max_objects),
        ] {
            let Some(limit) = *limit else { continue };
            let options = TopOptions {
                key: TopKey::Group(key),
                sort: Some(measure),
                is_filtered: !filter.is_empty(),
                retained: *retained,
                max_objects: 0,
            };
            let top = retained::top(graph, &chosen, &options);
            let amount = if measure == Measure::Bytes { Amount::Bytes } else { Amount::Count };
            let actual = measure.of(top.retention.as_ref().map_or(top.total, |all| all.retained));
            let subject = format!("{subject}{}", if *retained { ", retained" } else { "" });
            let mut result = RuleResult::new(rule, subject, amount(limit), amount(actual));
            result.remarks.clone_from(&chosen.notes);
            let command = format!(
                "heapscope top {} --by {} --sort {}{} {filter}",
                word(&heap.reading.path),
                key.name(),
                measure.name(),
                if *retained { " --retained" } else { "" }
            );
            let contributor = |row: &Row| Contributor {
                name: row.group.name.clone(),
                amount: amount(measure.of(row.retained.unwrap_or(row.tally))),
                detail: None,
                site: row.group.site.clone(),
            };
            results.push(result.explained(command.trim_end().to_owned(), || {
                top.rows.iter().map(contributor).collect()
            }));
        }
    }
    Ok(results)
}
