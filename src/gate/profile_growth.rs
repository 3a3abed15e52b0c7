//! Checks the rule `max-growth` for profiles: whether a method got slower, or allocates more, than
//! in a baseline.

use super::outcome::{Amount, Contributor, RuleResult, Status};
use super::profile_budget::top_command;
use super::rules::Rules;
use crate::analysis::profile::comparison::{Change, MethodChange, ProfileComparison, Run, Trend};
use crate::heap::Site;
use crate::profile::Profile;
use crate::util::error::Result;
use crate::util::units::count;

/// Gains under this share of a run's samples fail nothing.
const FLOOR: f64 = 0.01;
/// With one run a side, the standard errors by which a share must rise. Counting alone would call
/// for three, but runs on a real host differ by more than that.
const ONE_RUN_MARGIN: f64 = 5.0;

/// `profile` is all of `runs` together.
pub fn judge(rules: &Rules, base: Vec<Run>, runs: &[Run], profile: &Profile) -> Result<RuleResult> {
    let comparison = ProfileComparison::of([&base, runs])?;
    let (whole, is_counted) = (comparison.whole, runs[0].is_counted());
    let is_tested =
        base.len().min(runs.len()) > 1 || (is_counted && runs[0].interval.is_none_or(|it| it == 1));
    let mut slower = Vec::new();
    for MethodChange { row, own, .. } in &comparison.rows {
        if let Some(growth) = growth(own, &whole, is_tested).filter(|&it| it > rules.max_growth()) {
            let site = row.file.clone().map(|file| Site { file, line: row.line.unwrap_or(0) });
            slower.push(contributor(&row.name, growth, own, site));
        }
    }
    // Only allocations are the same on any host, so only their total can fail.
    let can_fail = is_counted && (whole.trend == Trend::Slower || !is_tested);
    if let Some(growth) = whole.size.filter(|&size| can_fail && size > rules.max_growth()) {
        slower.push(contributor("all allocations", growth, &whole, None));
    }
    let limit = Amount::Growth(rules.max_growth());
    let mut result = match slower.first() {
        Some(first) => RuleResult::new("max-growth", first.name.clone(), limit, first.amount),
        None => RuleResult::new("max-growth", "significant slowdowns", limit, Amount::Growth(0.0)),
    };
    result.status = if slower.is_empty() { Status::Passed } else { Status::Failed };
    result.remarks.push(format!("in all, {}", in_words(&whole)));
    if !is_tested {
        result.remarks.push("with one run on a side only a gross change shows; five runs a side are tested for significance".to_owned());
    }
    Ok(result.explained(top_command(profile), || slower))
}

/// How much a method grew, as a fraction, if that is neither chance nor under [`FLOOR`].
fn growth(own: &Change, whole: &Change, is_tested: bool) -> Option<f64> {
    let growth = match is_tested {
        true => (own.trend == Trend::Slower).then(|| own.size.unwrap_or(own.means[1]))?,
        false => growth_of_share(own.means, whole.means)?,
    };
    let gained_samples = own.means[1] * growth / (1.0 + growth);
    (gained_samples >= FLOOR * whole.means[1]).then_some(growth)
}

fn contributor(name: &str, growth: f64, change: &Change, site: Option<Site>) -> Contributor {
    let place = site.as_ref().map(|site| format!(", {site}")).unwrap_or_default();
    let detail = Some(in_words(change) + &place);
    Contributor { name: name.to_owned(), amount: Amount::Growth(growth), detail, site }
}

fn in_words(change: &Change) -> String {
    format!("{} samples a run", change.means.map(|mean| count(mean.round() as u64)).join(" → "))
}

/// How much a method grew against all the others, if by more than chance could do.
fn growth_of_share(own: [f64; 2], whole: [f64; 2]) -> Option<f64> {
    let pooled = (own[0] + own[1]) / (whole[0] + whole[1]);
    let error = (pooled * (1.0 - pooled) * (1.0 / whole[0] + 1.0 / whole[1])).sqrt();
    let odds = |side: usize| own[side].max(1.0) / (whole[side] - own[side]).max(1.0);
    (own[1] / whole[1] - own[0] / whole[0] > ONE_RUN_MARGIN * error)
        .then(|| odds(1) / odds(0) - 1.0)
}
