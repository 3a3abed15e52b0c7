//! Reads the answer to a range query of Prometheus, with one series for each process.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};

use serde::Deserialize;

use super::collector::Collector;
use super::fields::{Field, Measure, Quantity, unit_in};
use super::{Format, Sample};

pub const FORMAT: Format = Format { recognises: |head| head.contains("\"resultType\""), read };

const NAME: &str = "__name__";

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: BTreeMap<String, String>,
    values: Vec<(f64, String)>,
}

fn read(_head: &str, stream: &mut dyn Read, log: &mut Collector) -> io::Result<()> {
    let answer: Answer = serde_json::from_reader(BufReader::new(stream)).map_err(|error| {
        io::Error::other(format!(
            "it is not the whole answer to Prometheus's query_range ({error}); save that again"
        ))
    })?;
    let all = &answer.data.result;
    let labels = naming_labels(all);
    for series in all {
        let name = Vec::from_iter(labels.iter().filter_map(|&it| series.metric.get(it).cloned()))
            .join(" ");
        // An expression such as `sum by (pod)` leaves no name.
        let metric = series.metric.get(NAME).map_or("memory", String::as_str);
        let measure = match Field::of(metric, &log.options) {
            Field::Memory(measure, _) => measure,
            Field::Unknown => Measure::Other,
            _ => continue,
        };
        for (seconds, value) in &series.values {
            let memory = Quantity::at_start(value).map(|it| (measure, it.0.or_in(unit_in(metric))));
            log.add(&name, Sample { seconds: Some(*seconds), ..Sample::default() }, memory);
        }
    }
    Ok(())
}

/// The fewest labels that tell the series apart, trying the usual ones first.
fn naming_labels(all: &[Series]) -> Vec<&str> {
    let present =
        BTreeSet::from_iter(all.iter().flat_map(|it| it.metric.keys().map(String::as_str)));
    let usual = ["pod", "instance", "pid"].into_iter().filter(|it| present.contains(it));
    let distinct = |labels: &[&str]| {
        let values =
            all.iter().map(|it| Vec::from_iter(labels.iter().map(|&label| it.metric.get(label))));
        BTreeSet::from_iter(values).len()
    };
    let mut labels = Vec::new();
    for label in usual.chain(present.iter().copied().filter(|&it| it != NAME).take(50)) {
        if labels.is_empty() || distinct(&[&labels[..], &[label]].concat()) > distinct(&labels) {
            labels.push(label);
        }
    }
    labels
}
