//! Writes the outcome of `check` for CI services, as JUnit XML or as GitHub's annotations.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::gate::{Check, RuleResult, Status};

use crate::render::escape::printable;
use crate::ruby::{Checkout, Package};

/// One test case for each rule. An unknown verdict is a skipped one.
pub fn junit(check: &Check) -> Result<String, String> {
    let (mut report, mut suite) = (Report::new("heapscope"), TestSuite::new("heapscope check"));
    suite.add_test_cases(check.rules.iter().map(test_case));
    let remarks =
        Vec::from_iter(check.unused_accepts_in_words().chain(check.earlier_runs_in_words()));
    if !remarks.is_empty() {
        suite.set_system_out(printable_lines(remarks));
    }
    report.add_test_suite(suite);
    report.to_string().map_err(|error| error.to_string())
}

fn test_case(rule: &RuleResult) -> TestCase {
    let (message, details) = (printable_lines([rule.in_words()]), printable_lines(rule.details()));
    // GitLab shows only this text, and not the message.
    let whole = format!("{message}\n{details}").trim_end().to_owned();
    let mut status = match rule.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Unknown => TestCaseStatus::skipped(),
    };
    status.set_message(message.as_str()).set_description(whole.as_str());
    // The name stays the same from build to build, so that a service can follow it.
    let name = match rule.rule {
        "no-leaks" | "max-growth" => rule.rule.to_owned(),
        _ => format!("{} {}", rule.rule, printable(&rule.subject)),
    };
    let mut case = TestCase::new(name, status);
    case.set_classname("heapscope");
    if rule.status == Status::Passed {
        case.set_system_out(whole);
    }
    case
}

fn printable_lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line).into_owned()).collect::<Vec<_>>().join("\n")
}

/// Every line is a workflow command, so that no text from the input can start a line and pose as one.
pub fn github(check: &Check, checkout: &Checkout) -> String {
    let mut lines = Vec::new();
    for rule in &check.rules {
        let level = match rule.status {
            Status::Failed => "error",
            Status::Unknown => "warning",
            Status::Passed if rule.has_unmatched_filter() => "warning",
            Status::Passed => continue,
        };
        let title = format!("heapscope {}", rule.rule);
        let in_app = rule.contributors.iter().filter_map(|it| {
            let site = it.site.as_ref().filter(|site| site.file.package == Package::App)?;
            Some((it, (checkout.path_of(&site.file), site.line)))
        });
        let mut in_app = in_app.take(if rule.verdict.is_some() { usize::MAX } else { 1 });
        let message = [vec![rule.in_words()], rule.details()].concat();
        lines.push(annotation(level, &title, in_app.next().map(|(_, site)| site), &message));
        lines.extend(in_app.map(|(contributor, site)| {
            annotation(level, &title, Some(site), &[contributor.in_words()])
        }));
    }
    for text in check.unused_accepts_in_words() {
        lines.push(annotation("warning", "heapscope no-leaks", None, &[text]));
    }
    for text in check.earlier_runs_in_words() {
        lines.push(annotation("warning", "heapscope", None, &[text]));
    }
    lines.push(annotation("notice", "heapscope", None, &[check.headline()]));
    lines.concat()
}

fn annotation(level: &str, title: &str, site: Option<(String, i64)>, message: &[String]) -> String {
    let data = |text: &str| printable(text).replace('%', "%25");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = site.map(|(path, line)| format!("file={},line={},", property(&path), line.max(1)));
    let message: Vec<String> = message.iter().map(|line| data(line)).collect();
    let place = place.unwrap_or_default();
    format!("::{level} {place}title={}::{}\n", property(title), message.join("%0A"))
}
