//! Decides whether a build may pass: budgets, baselines and accepted leaks. `docs/reference/ci.md` has the rules.

mod baseline;
mod config;
mod coverage;
mod heap_budget;
mod heap_growth;
mod heaps;
mod no_leaks;
mod outcome;
mod profile_budget;
mod profile_growth;
mod rss_budget;
mod rules;
mod work_budget;

pub use baseline::Baseline;
pub use config::read_config;
pub use coverage::nothing_captured;
pub use heaps::Heaps;
pub use outcome::{Amount, Check, Contributor, RuleResult, Status};
pub use rules::{
    HeapBudget, OnUnknown, ProfileBudget, Rules, Subject, WorkBudget, parse_count, parse_percent,
};

use crate::analysis::profile::comparison::Run;
use crate::profile::Profile;
use crate::util::error::Result;

impl Check {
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
