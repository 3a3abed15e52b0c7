//! `max-share`, `max-gc-share` and `max-allocations`.

use wildmatch::WildMatch;

use super::outcome::{Amount, Contributor, RuleResult};
use super::rules::{ProfileBudget, Subject};
use crate::heap::Site;
use crate::profile::{Frame, FrameId, Profile};
use crate::select::filter::nearest;
use crate::select::grouping::ranked;
use crate::util::error::{Error, Result};
use crate::util::shell::word;
use crate::util::units::ratio;

pub fn top_command(profile: &Profile) -> String {
    let inputs: Vec<String> = profile.readings.iter().map(|it| word(&it.path)).collect();
    format!("heapscope top {}", inputs.join(" "))
}

pub fn judge(budget: &ProfileBudget, profile: &Profile) -> Result<Vec<RuleResult>> {
    let (is_chosen, miss) = choose(&budget.subject, profile);
    let counts = profile.counts_by(1, |frame| is_chosen[frame as usize].then_some(0))[0];
    let chosen = if budget.is_self { counts.own } else { counts.total };
    let under = samples_under(profile, &is_chosen, budget.is_self);
    let (name, focus) = match &budget.subject {
        Subject::Any => ("the profile".to_owned(), None),
        Subject::Gc => ("garbage collection".to_owned(), None),
        Subject::Method(pattern) => (pattern.to_string(), Some(pattern.to_string())),
        Subject::Gem(gem) => (
            format!("gem {gem}"),
            (gem != "app" && gem != "ruby").then(|| format!("/{}", gem.replace('*', ".*"))),
        ),
    };
    let name = name + if budget.is_self { ", self" } else { "" };
    let focus = focus
        .filter(|_| profile.has_all_stacks)
        .map(|it| format!(" --focus {}", word(&it)))
        .unwrap_or_default();
    let command = top_command(profile) + &focus;
    let explain = |mut result: RuleResult, amount: &dyn Fn(u64) -> Amount| {
        result.remarks.extend(miss.clone());
        result.explained(command.clone(), || {
            under.iter().map(|&(id, own)| contributor(profile.frame(id), amount(own))).collect()
        })
    };
    let mut results = Vec::new();
    if let Some(limit) = budget.max_share {
        let share = |samples: u64| Amount::Share(ratio(samples, profile.samples));
        let (rule, subject, samples) = match (&budget.subject, under.first()) {
            (Subject::Gc, _) => ("max-gc-share", name.clone(), profile.gc_samples),
            (Subject::Any, Some(&(id, own))) => {
                ("max-share", format!("the busiest method, {}", profile.frame(id).name), own)
            }
            _ => ("max-share", name.clone(), chosen),
        };
        if rule == "max-gc-share" && !matches!(profile.mode.as_deref(), Some("cpu" | "wall") | None)
        {
            return Err(Error::input(
                &profile.origin,
                format!(
                    "it is in {}, which does not sample GC; max-gc-share needs cpu or wall mode",
                    profile.mode_in_words()
                ),
            ));
        }
        results.push(explain(
            RuleResult::new(rule, subject, Amount::Share(limit), share(samples)),
            &share,
        ));
    }
    if let Some(limit) = budget.max_allocations {
        let is_counting = profile.mode.as_deref() == Some("object");
        let interval = profile.interval.filter(|_| is_counting).ok_or_else(|| {
            Error::input(&profile.origin, format!("it is in {}; max-allocations needs profiles in `mode: :object`, of one interval", profile.mode_in_words()))
        })?;
        let allocations =
            |samples: u64| Amount::Count(samples.saturating_mul(interval) / profile.runs);
        let actual = match budget.subject {
            Subject::Any => {
                Amount::Count(profile.samples.saturating_add(profile.missed_samples) / profile.runs)
            }
            _ => allocations(chosen),
        };
        results.push(explain(
            RuleResult::new("max-allocations", name, Amount::Count(limit), actual),
            &allocations,
        ));
    }
    Ok(results)
}

/// By frame, with a sentence if none is chosen. A whole name chooses that method alone.
fn choose(subject: &Subject, profile: &Profile) -> (Vec<bool>, Option<String>) {
    let has_name = |name: &str| profile.frames.iter().any(|frame| frame.name == name);
    let whole_name = if let Subject::Method(pattern) = subject {
        Some(pattern.to_string()).filter(|it| has_name(it))
    } else {
        None
    };
    let is_chosen = |frame: &Frame| match subject {
        Subject::Any => true,
        Subject::Gc => frame.is_gc(),
        Subject::Method(pattern) => whole_name
            .as_ref()
            .map_or_else(|| pattern.matches_text(&frame.name), |name| *name == frame.name),
        Subject::Gem(gem) => frame.file.as_ref().is_some_and(|file| {
            WildMatch::new(gem).matches(file.package.name()) || *gem == file.package.label()
        }),
    };
    let chosen: Vec<bool> = profile.frames.iter().map(is_chosen).collect();
    let miss = match subject {
        _ if chosen.contains(&true) => None,
        Subject::Method(pattern) => Some(pattern.miss(profile)),
        Subject::Gem(gem) => {
            let near = nearest(gem, profile.frames.iter().map(|frame| frame.owner().to_owned()));
            Some(format!(
                "{gem} matches nothing{}",
                near.first().map(|it| format!("; near: {it}")).unwrap_or_default()
            ))
        }
        _ => None,
    };
    (chosen, miss)
}

/// The methods that were running in the subject's samples, most first.
fn samples_under(profile: &Profile, is_chosen: &[bool], is_self: bool) -> Vec<(FrameId, u64)> {
    if is_self || !profile.has_all_stacks {
        let chosen = (0..)
            .zip(&profile.frames)
            .filter(|(id, frame)| is_chosen[*id as usize] && frame.counts.own > 0);
        return ranked(chosen.map(|(id, frame)| (id, frame.counts.own)));
    }
    let stacks = &profile.stacks;
    let chosen =
        stacks.sampled().filter(|&(node, _)| stacks.upwards(node).any(|id| is_chosen[id as usize]));
    ranked(chosen.map(|(node, samples)| (stacks.node(node).step, samples)))
}

fn contributor(frame: &Frame, amount: Amount) -> Contributor {
    let site = frame.file.clone().map(|file| Site { file, line: frame.line.unwrap_or(0) });
    Contributor {
        name: frame.name.clone(),
        amount,
        detail: site.as_ref().map(Site::to_string),
        site,
    }
}
