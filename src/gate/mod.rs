//! Decides whether a build may pass: budgets, baselines and accepted leaks. `docs/ci.md` has the rules.

mod baseline;
mod config;
mod heap_budget;
mod heap_growth;
mod no_leaks;
mod outcome;
mod profile_budget;
mod profile_growth;
mod rules;

pub use baseline::Baseline;
pub use config::read_config;
pub use heap_growth::HeapBaseline;
pub use outcome::{Amount, Check, Contributor, RuleResult, Status};
pub use rules::{HeapBudget, OnUnknown, ProfileBudget, Rules, Subject, parse_count, parse_percent};

use crate::analysis::leaks::Leaks;
use crate::analysis::profile::comparison::Run;
use crate::graph::Graph;

use crate::profile::Profile;
use crate::util::error::{Error, Result};

impl Check {
    /// `graph` is of the main process, and `baseline` comes with its figures. `all` has the verdict
    /// on each process, worst first, if `no-leaks` or a baseline is asked for.
    pub fn of_heap(
        rules: &Rules,
        graph: &Graph,
        all: &[Leaks],
        baseline: Option<(&Baseline, &HeapBaseline)>,
    ) -> Result<Self> {
        let (mut check, heap) = (Self::default(), &graph.heap);
        if heap.len() == 0 {
            let problem =
                "the dump has no objects, so there is nothing to check; was it written to the end?";
            return Err(Error::input(&heap.reading.path, problem));
        }
        let growth = baseline
            .map(|(base, now)| heap_growth::judge(rules, base.heap()?, now, heap))
            .transpose()?;
        if rules.no_leaks {
            let (result, worst) = no_leaks::judge_all(rules, all)?;
            check.rules.push(result);
            check.unused_accepts = no_leaks::unused_accepts(rules, all);
            check.notes.clone_from(&worst.notes);
        }
        check.rules.extend(heap_budget::judge(&rules.heap_budgets, graph)?);
        if let Some(mut growth) = growth {
            // A leak's own line says more than the files that its objects come from.
            let is_wanted = !growth.passed() && !rules.no_leaks;
            let suspects = all[0].leaks.iter().filter(|_| is_wanted).take(outcome::CONTRIBUTORS);
            growth.contributors.splice(..0, suspects.map(no_leaks::contributor));
            check.rules.push(growth);
        }
        Ok(check)
    }

    /// `profile` is all of `runs` together.
    pub fn of_profile(
        rules: &Rules,
        profile: &Profile,
        runs: &[Run],
        baseline: Option<&Baseline>,
    ) -> Result<Self> {
        let mut results: Vec<RuleResult> = Vec::new();
        for budget in &rules.profile_budgets {
            results.extend(profile_budget::judge(budget, profile)?);
        }
        if let Some(baseline) = baseline {
            results.push(profile_growth::judge(rules, baseline.runs()?, runs, profile)?);
        }
        Ok(Self { rules: results, notes: profile.notes.clone(), ..Self::default() })
    }
}
