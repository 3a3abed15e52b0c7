//! `no-leaks`, and the known leaks that it lets through.

use wildmatch::WildMatch;

use super::outcome::{Amount, Contributor, RuleResult, Status};
use super::rules::{Accepted, OnUnknown, Rules};
use crate::analysis::leaks::{Doubt, Leaks, Suspect, Verdict};
use crate::util::error::{Error, Result};
use crate::util::shell::word;

/// The result for the process that is worst once the accepted leaks are set aside, and that process.
pub fn judge_all<'a>(rules: &Rules, all: &'a [Leaks]) -> Result<(RuleResult, &'a Leaks)> {
    let verdict = |result: &RuleResult| result.verdict.as_ref().map(|(verdict, _)| *verdict);
    let mut worst = (judge(rules, &all[0])?, &all[0]);
    for leaks in &all[1..] {
        if verdict(&worst.0) == Some(Verdict::Leak) {
            break;
        }
        let result = judge(rules, leaks)?;
        if verdict(&result) > verdict(&worst.0) {
            worst = (result, leaks);
        }
    }
    Ok(worst)
}

fn judge(rules: &Rules, leaks: &Leaks) -> Result<RuleResult> {
    let dumps: Vec<String> = leaks.dumps.iter().map(|path| word(path)).collect();
    if let Some(doubt @ (Doubt::Untraced | Doubt::NoRoots | Doubt::NoInterval)) = leaks.doubt {
        let problem = format!(
            "--no-leaks cannot be judged: {}. Give it a whole dump with allocation tracing on, or three dumps of one process. With `heapscope record --no-trace`, run the work for longer or give a shorter --every",
            doubt.in_words()
        );
        return Err(Error::input(&leaks.dumps[leaks.dumps.len() - 1], problem));
    }
    let mut remarks = Vec::new();
    let [open_leaks, open_candidates] = [&leaks.leaks, &leaks.undecided].map(|suspects| {
        let mut is_open = |suspect: &&Suspect| {
            let accepted = rules.accepted.iter().find(|accepted| accepted.covers(suspect));
            remarks
                .extend(accepted.map(|it| format!("accepted: {} ({})", suspect.title, it.reason)));
            accepted.is_none()
        };
        Vec::from_iter(suspects.iter().filter(&mut is_open).cloned())
    });
    let mut result = RuleResult::new(
        "no-leaks",
        "leaks",
        Amount::Count(0),
        Amount::Count(open_leaks.len() as u64),
    );
    let suspects = if open_leaks.is_empty() { open_candidates } else { open_leaks };
    let verdict = Verdict::of(suspects.first().map(|it| it.finding.outlook()), leaks.doubt);
    if verdict == Verdict::Unknown {
        result.status =
            if rules.on_unknown == OnUnknown::Fail { Status::Failed } else { Status::Unknown };
        remarks.extend(leaks.doubt.map(Doubt::in_words));
        remarks.push("a longer run, or three dumps of it, can tell".to_owned());
        if rules.on_unknown != OnUnknown::Fail {
            remarks.push("--on-unknown fail makes this a failure".to_owned());
        }
    }
    if verdict != Verdict::None {
        result.contributors = suspects.iter().map(contributor).collect();
        result.command =
            Some(format!("heapscope leaks {}", dumps.join(" "))).filter(|_| !dumps.is_empty());
    }
    Ok(RuleResult { remarks, verdict: Some((verdict, suspects)), ..result })
}

pub fn contributor(suspect: &Suspect) -> Contributor {
    let line = suspect.line_to_edit();
    let place = line.map(|(site, label)| format!("{label} {site}, ")).unwrap_or_default();
    let site = line.map(|(site, _)| site.clone());
    Contributor {
        name: suspect.plain_title(),
        amount: Amount::Bytes(suspect.retained.bytes),
        detail: Some(format!("{place}fingerprint {}", suspect.fingerprint)),
        site,
    }
}

pub fn unused_accepts(rules: &Rules, all: &[Leaks]) -> Vec<(String, String)> {
    let is_unused = |accepted: &&Accepted| {
        !all.iter()
            .flat_map(|it| it.leaks.iter().chain(&it.undecided))
            .any(|it| accepted.covers(it))
    };
    rules.accepted.iter().filter(is_unused).map(|it| (it.key.clone(), it.reason.clone())).collect()
}

impl Accepted {
    /// A pattern is for the whole of the title, the owner, or the first site or its file.
    fn covers(&self, suspect: &Suspect) -> bool {
        if !self.is_pattern {
            return self.key == suspect.fingerprint
                || suspect.other_fingerprints.contains(&self.key);
        }
        let site = suspect.sites.first().map(|first| &first.site);
        let paths = site.into_iter().flat_map(|site| {
            [
                site.file.short.clone(),
                site.file.without_version(),
                format!("{}:{}", site.file.short, site.line),
            ]
        });
        let mut names =
            [suspect.title.clone(), suspect.plain_title(), suspect.holder.owner.clone()]
                .into_iter()
                .chain(paths);
        names.any(|name| {
            WildMatch::new(&self.key).matches(&name) || name.ends_with(&format!("/{}", self.key))
        })
    }
}
