//! Reads and writes the baseline file. It is sorted JSON with one row a line, so that it diffs
//! well, and has nothing in it that belongs to one machine or process.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::heap_growth::HeapBaseline;
use crate::analysis::profile::comparison::Run;
use crate::analysis::profile::top::ProfileRow;
use crate::input::read_text;
use crate::profile::Counts;
use crate::util::error::{Error, Result};

const VERSION: u64 = 1;
const HOW_TO_SAVE: &str = "`heapscope check INPUT --save-baseline FILE` writes one";

/// The field names are the file's keys, and so must not change.
#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    heapscope_baseline: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap: Option<HeapBaseline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<ProfileBaseline>,
    #[serde(skip)]
    path: String,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct ProfileBaseline {
    mode: Option<String>,
    interval: Option<u64>,
    /// For each run.
    samples: Vec<u64>,
    /// By file name and method, the self samples in each run.
    files: BTreeMap<String, BTreeMap<String, Vec<u64>>>,
}

impl Baseline {
    pub fn of_heap(heap: HeapBaseline) -> Self {
        Self { heapscope_baseline: VERSION, heap: Some(heap), profile: None, path: String::new() }
    }

    /// `runs` is not empty.
    pub fn of_runs(runs: &[Run]) -> Self {
        let mut files: BTreeMap<String, BTreeMap<String, Vec<u64>>> = BTreeMap::new();
        for (index, run) in runs.iter().enumerate() {
            for ((name, file), row) in run.methods.iter().filter(|(_, row)| row.counts.own > 0) {
                let methods = files.entry(file.clone()).or_default();
                methods.entry(name.clone()).or_insert_with(|| vec![0; runs.len()])[index] =
                    row.counts.own;
            }
        }
        let samples = runs.iter().map(|run| run.samples).collect();
        let (mode, interval) = (runs[0].mode.clone(), runs[0].interval);
        let profile = Some(ProfileBaseline { mode, interval, samples, files });
        Self { heapscope_baseline: VERSION, heap: None, profile, path: String::new() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if !path.exists() {
            return Err(refusal(&name, "there is no such baseline"));
        }
        let text = read_text(path)?;
        let broken = |error| refusal(&name, &format!("this is not a whole baseline ({error})"));
        let document: serde_json::Value = serde_json::from_str(&text).map_err(broken)?;
        if document["heapscope_baseline"].as_u64().is_some_and(|version| version != VERSION) {
            let problem =
                format!("this heapscope reads version {VERSION} of baselines only; upgrade it");
            return Err(Error::input(&name, problem));
        }
        Ok(Self { path: name.clone(), ..serde_json::from_str(&text).map_err(broken)? })
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let mut is_in_list = false;
        // A list's numbers go on the line of its key.
        for line in format!("{:#}", serde_json::json!(self)).lines() {
            let part =
                if is_in_list { line.trim_start().replace(',', ", ") } else { line.to_owned() };
            is_in_list = line.ends_with('[') || (is_in_list && !part.starts_with(']'));
            text += if is_in_list { &part } else { part.trim_end() };
            text += if is_in_list { "" } else { "\n" };
        }
        text
    }

    pub(super) fn heap(&self) -> Result<&HeapBaseline> {
        self.heap.as_ref().ok_or_else(|| refusal(&self.path, "this baseline is not of a heap dump"))
    }

    pub(super) fn runs(&self) -> Result<Vec<Run>> {
        let refuse = |problem| refusal(&self.path, problem);
        let ProfileBaseline { mode, interval, samples, files } =
            self.profile.as_ref().ok_or_else(|| refuse("this baseline is not of profiles"))?;
        let mut lists = files.values().flat_map(BTreeMap::values);
        if samples.is_empty() || lists.any(|own| own.len() != samples.len()) {
            return Err(refuse("the baseline's methods do not have a number for each run"));
        }
        let blank = Run {
            mode: mode.clone(),
            interval: *interval,
            origin: self.path.clone(),
            ..Run::default()
        };
        let mut runs =
            Vec::from_iter(samples.iter().map(|&samples| Run { samples, ..blank.clone() }));
        for (file, methods) in files {
            for (name, own_by_run) in methods {
                for (run, &own) in runs.iter_mut().zip(own_by_run) {
                    let counts = Counts { own, total: own };
                    let row = ProfileRow { name: name.clone(), counts, ..ProfileRow::default() };
                    run.methods.insert((name.clone(), file.clone()), row);
                }
            }
        }
        Ok(runs)
    }
}

fn refusal(path: &str, problem: &str) -> Error {
    Error::input(path, format!("{problem}; {HOW_TO_SAVE}"))
}
