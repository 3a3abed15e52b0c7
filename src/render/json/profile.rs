//! The JSON of `summary`, `top`, `inspect` and `diff` on profiles.

use serde_json::Value;

use super::parts::OmittedRowsJson;
use crate::analysis::profile::comparison::{Change, MethodChange, ProfileComparison};
use crate::analysis::profile::method::{Method, Methods, SourceLine};
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::{ProfileRow, ProfileTop, own_sum};
use crate::profile::{Counts, ThreadSamples};
use crate::render::report::View;
use crate::render::reports::summary::SUMMARY_ROWS;
use crate::util::units::ratio;

objects! {
    pub struct SummaryJson<'a>(summary: &'a ProfileSummary, view: &View) {
        mode: Option<&'a str> = summary.mode.as_deref(),
        interval: Option<u64> = summary.interval,
        profiles: u64 = summary.runs,
        samples: u64 = summary.samples,
        missed_samples: u64 = summary.missed_samples,
        gc_samples: u64 = summary.gc_samples,
        gc_share: f64 = ratio(summary.gc_samples, summary.samples),
        stacks: Option<u64> = summary.distinct_stacks,
        methods: Vec<RowJson<'a>> = first_rows(&summary.methods, view),
        gems: Vec<RowJson<'a>> = first_rows(&summary.gems, view),
        unit: &'static str = summary.methods.unit,
        ms_per_sample: Option<Value> = ms_per_sample(&summary.methods),
        app: Option<Vec<RowJson<'a>>> = summary.app.as_ref().map(|top| first_rows(top, view)),
        threads: Vec<ThreadJson<'a>> = summary.threads.iter().map(ThreadJson::of).collect(),
    }

    struct ThreadJson<'a>(thread: &'a ThreadSamples) {
        name: &'a str = &thread.name,
        samples: u64 = thread.samples,
        running: Option<u64> = thread.by_state.map(|[running, ..]| running),
        idle: Option<u64> = thread.by_state.map(|[_, idle, _]| idle),
        stalled: Option<u64> = thread.by_state.map(|[.., stalled]| stalled),
    }

    pub struct TopJson<'a>(top: &'a ProfileTop, view: &View) {
        by: &'static str = top.key.name(),
        unit: &'static str = top.unit,
        samples: u64 = top.samples,
        ms_per_sample: Option<Value> = ms_per_sample(top),
        rows: Vec<RowJson<'a>> = view.listed(&top.rows).map(RowJson::of).collect(),
        omitted: OmittedSamplesJson = OmittedSamplesJson::of(view.omitted(&top.rows)),
    }

    struct OmittedSamplesJson(rows: &[ProfileRow]) {
        rows: usize = rows.len(),
        #[serde(rename = "self")] own: u64 = own_sum(rows),
    }

    struct RowJson<'a>(row: &'a ProfileRow) {
        #[serde(flatten)] place: PlaceJson<'a> = PlaceJson::of(row),
        #[serde(flatten)] counts: CountsJson = CountsJson::of(&row.counts),
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<&'a str> = row.method.as_deref(),
    }

    struct PlaceJson<'a>(row: &'a ProfileRow) {
        name: &'a str = &row.name,
        file: Option<&'a str> = row.path.as_deref(),
        line: Option<i64> = row.line,
    }

    struct CountsJson(counts: &Counts) {
        #[serde(rename = "self")] own: u64 = counts.own,
        total: u64 = counts.total,
    }

    pub struct MethodsJson<'a>(found: &'a Methods, view: &View) {
        samples: u64 = found.samples,
        methods: Vec<MethodJson<'a>> =
            found.methods.iter().map(|method| MethodJson::of(method, view)).collect(),
    }

    struct MethodJson<'a>(it: &'a Method, view: &View) {
        #[serde(flatten)] place: PlaceJson<'a> = PlaceJson::of(&it.row),
        #[serde(flatten)] counts: CountsJson = CountsJson::of(&it.row.counts),
        callers: Vec<CallJson<'a>> = view.listed(&it.callers).map(CallJson::of).collect(),
        callees: Vec<CallJson<'a>> = view.listed(&it.callees).map(CallJson::of).collect(),
        lines: Vec<LineJson<'a>> = it.lines.iter().map(LineJson::of).collect(),
    }

    struct CallJson<'a>((row, samples): &'a (ProfileRow, u64)) {
        #[serde(flatten)] place: PlaceJson<'a> = PlaceJson::of(row),
        samples: u64 = *samples,
    }

    struct LineJson<'a>(line: &'a SourceLine) {
        line: i64 = line.number,
        #[serde(flatten)] counts: CountsJson = CountsJson::of(&line.counts),
        source: Option<&'a str> = line.text.as_deref(),
    }

    pub struct ComparisonJson<'a>(it: &'a ProfileComparison, view: &View) {
        runs: RunsJson = RunsJson::of(it.runs),
        samples: ChangeJson = ChangeJson::of(&it.whole),
        drift: Value = number(it.drift - 1.0),
        rows: Vec<MethodChangeJson<'a>> = view.listed(&it.rows).map(MethodChangeJson::of).collect(),
        vanished: Vec<String> = it.vanished(),
        appeared: Vec<String> = it.appeared(),
        omitted: OmittedRowsJson = OmittedRowsJson::of(view.omitted(&it.rows).len()),
    }

    struct RunsJson([before, after]: [usize; 2]) {
        before: usize = before,
        after: usize = after,
    }

    struct MethodChangeJson<'a>(method: &'a MethodChange) {
        #[serde(flatten)] place: PlaceJson<'a> = PlaceJson::of(&method.row),
        #[serde(flatten)] own: ChangeJson = ChangeJson::of(&method.own),
        total_before: Value = number(method.totals[0]),
        total_after: Value = number(method.totals[1]),
    }

    struct ChangeJson(change: &Change) {
        before: Value = number(change.means[0]),
        after: Value = number(change.means[1]),
        verdict: &'static str = change.trend.name(),
        change: Option<Value> = change.size.map(number),
        interval: Option<[Value; 2]> = change.interval.map(|ends| ends.map(number)),
        p_value: Option<f64> = change.p_value,
    }
}

fn ms_per_sample(top: &ProfileTop) -> Option<Value> {
    top.sample_nanos.map(|nanos| number(nanos / 1e6))
}

fn first_rows<'a>(top: &'a ProfileTop, view: &View) -> Vec<RowJson<'a>> {
    top.rows.iter().take(view.max_of_many(SUMMARY_ROWS)).map(RowJson::of).collect()
}

/// Rounds to four decimals. A whole number is written without a decimal point.
fn number(value: f64) -> Value {
    let rounded = (value * 1e4).round() / 1e4;
    let is_whole = rounded.fract() == 0.0 && rounded.abs() < 1e15;
    if is_whole { (rounded as i64).into() } else { rounded.into() }
}
