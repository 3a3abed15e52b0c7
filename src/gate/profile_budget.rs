//! Checks a profile against the rules `max-share`, `max-gc-share` and `max-allocations`.

use wildmatch::WildMatch;

use super::outcome::{Amount, Contributor, RuleResult};
use super::rules::{ProfileBudget, Subject};
use crate::heap::Site;
use crate::profile::{Frame, FrameId, Profile};
use crate::ruby::Package;
use crate::select::filter::nearest;
use crate::select::grouping::ranked;
use crate::util::error::Result;
use crate::util::shell::word;
use crate::util::units::ratio;

const NO_GC: &str = "max-gc-share cannot be judged: the profile has no sample of garbage collection, as with `ignore_gc`, vernier or rbspy; take a longer one with stackprof";

pub fn top_command(profile: &Profile) -> String {
    let inputs: Vec<String> = profile.readings.iter().map(|it| word(&it.path)).collect();
    format!("heapscope top {}", inputs.join(" "))
}

pub fn judge(budget: &ProfileBudget, profile: &Profile) -> Result<Vec<RuleResult>> {
    let is_chosen = choose(&budget.subject, profile);
    let miss = if is_chosen.contains(&true) { None } else { miss(&budget.subject, profile) };
    let counts = profile.counts_by(1, |frame| is_chosen[frame as usize].then_some(0))[0];
    let chosen = if budget.is_self { counts.own } else { counts.total };
    let under = samples_under(profile, &is_chosen, budget.is_self);
    let name = name_of(&budget.subject) + if budget.is_self { ", self" } else { "" };
    let command = top_command(profile) + &focus_flag(&budget.subject, profile).unwrap_or_default();
    let explain = |mut result: RuleResult, amount: &dyn Fn(u64) -> Amount| {
        result.remarks.extend(miss.clone());
        result.explained(command.clone(), || {
            under.iter().map(|&(id, own)| contributor(profile.frame(id), amount(own))).collect()
        })
    };
    let wrong_mode = |why| profile.refusal(format!("it is in {}{why}", profile.mode_in_words()));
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
            let why = ", which does not sample GC; max-gc-share needs cpu or wall mode";
            return Err(wrong_mode(why));
        } else if rule == "max-gc-share" && samples == 0 {
            return Err(profile.refusal(NO_GC.to_owned()));
        }
        let result = RuleResult::new(rule, subject, Amount::Share(limit), share(samples));
        results.push(explain(result, &share));
    }
    if let Some(limit) = budget.max_allocations {
        let is_counting = profile.mode.as_deref() == Some("object");
        let why = "; max-allocations needs profiles in `mode: :object`, of one interval";
        let interval = profile.interval.filter(|_| is_counting).ok_or_else(|| wrong_mode(why))?;
        let allocations =
            |samples: u64| Amount::Count(samples.saturating_mul(interval) / profile.runs);
        let actual = match budget.subject {
            Subject::Any => {
                Amount::Count(profile.samples.saturating_add(profile.missed_samples) / profile.runs)
            }
            _ => allocations(chosen),
        };
        let result = RuleResult::new("max-allocations", name, Amount::Count(limit), actual);
        results.push(explain(result, &allocations));
    }
    Ok(results)
}

fn name_of(subject: &Subject) -> String {
    match subject {
        Subject::Any => "the profile".to_owned(),
        Subject::Gc => "garbage collection".to_owned(),
        Subject::Method(pattern) => pattern.to_string(),
        Subject::Gem(gem) => format!("gem {gem}"),
    }
}

/// The flag that narrows `top` to the subject, if there is one that can.
fn focus_flag(subject: &Subject, profile: &Profile) -> Option<String> {
    let pattern = match subject {
        Subject::Method(pattern) => pattern.to_string(),
        Subject::Gem(gem) if gem != "app" && gem != "ruby" => {
            format!("/{}", gem.replace('*', ".*"))
        }
        _ => return None,
    };
    profile.has_all_stacks.then(|| format!(" --focus {}", word(&pattern)))
}

/// For each frame, whether it belongs to the subject.
fn choose(subject: &Subject, profile: &Profile) -> Vec<bool> {
    let frames = profile.frames.iter();
    match subject {
        Subject::Any => vec![true; frames.len()],
        Subject::Gc => frames.map(Frame::is_gc).collect(),
        Subject::Method(pattern) => pattern.methods(frames),
        Subject::Gem(gem) => {
            let is_gem =
                |it: &Package| WildMatch::new(gem).matches(it.name()) || *gem == it.label();
            frames.map(|it| it.file.as_ref().is_some_and(|file| is_gem(&file.package))).collect()
        }
    }
}

/// The remark for a method or gem that no frame belongs to.
fn miss(subject: &Subject, profile: &Profile) -> Option<String> {
    match subject {
        Subject::Method(pattern) => Some(pattern.miss(profile)),
        Subject::Gem(gem) => {
            let near = nearest(gem, profile.frames.iter().map(|frame| frame.owner().to_owned()));
            let near = near.first().map(|it| format!("; near: {it}")).unwrap_or_default();
            Some(format!("{gem} matches nothing{near}"))
        }
        _ => None,
    }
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
    let detail = site.as_ref().map(Site::to_string);
    Contributor { name: frame.name.clone(), amount, detail, site }
}
