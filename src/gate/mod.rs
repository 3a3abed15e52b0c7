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
use crate::heap::Heap;
use crate::profile::Profile;
use crate::util::error::Result;

impl Check {
    /// `baseline` comes with the heap's own figures. `verdict` is asked for only if it is needed.
    pub fn of_heap(
        rules: &Rules,
        heap: &Heap,
        baseline: Option<(&Baseline, &HeapBaseline)>,
        verdict: impl FnOnce() -> Leaks,
    ) -> Result<Self> {
        let mut check = Self::default();
        let growth = baseline
            .map(|(base, now)| heap_growth::judge(rules, base.heap()?, now, heap))
            .transpose()?;
        let has_grown = growth.as_ref().is_some_and(|growth| !growth.passed());
        let leaks = (rules.no_leaks || has_grown).then(verdict);
        if let Some(leaks) = leaks.as_ref().filter(|_| rules.no_leaks) {
            check.rules.push(no_leaks::judge(rules, leaks)?);
            check.unused_accepts = no_leaks::unused_accepts(rules, leaks);
            check.notes.extend(leaks.notes.iter().cloned());
        }
        check.rules.extend(heap_budget::judge(&rules.heap_budgets, heap)?);
        if let Some(mut growth) = growth {
            // A leak's own line says more than the files that its objects come from.
            let suspects = leaks
                .iter()
                .flat_map(|leaks| &leaks.leaks)
                .filter(|_| has_grown && !rules.no_leaks);
            growth
                .contributors
                .splice(..0, suspects.take(outcome::CONTRIBUTORS).map(no_leaks::contributor));
            check.rules.push(growth);
        }
        Ok(check)
    }

    /// Fails the check if another process of the same recording has a leak.
    pub fn add_other_process(&mut self, rules: &Rules, leaks: &Leaks) -> Result<()> {
        if !leaks.leaks.is_empty() {
            let (result, unused) =
                (no_leaks::judge(rules, leaks)?, no_leaks::unused_accepts(rules, leaks));
            self.unused_accepts.retain(|entry| unused.contains(entry));
            if result.actual > result.limit {
                self.rules[0] = result;
            }
        }
        Ok(())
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
