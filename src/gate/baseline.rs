//! The baseline file: sorted JSON with one row a line, and nothing in it of one machine or process.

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
        let profile = ProfileBaseline {
            mode: runs[0].mode.clone(),
            interval: runs[0].interval,
            samples,
            files,
        };
        Self {
            heapscope_baseline: VERSION,
            heap: None,
            profile: Some(profile),
            path: String::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        if !path.exists() {
            return Err(Error::input(&name, format!("there is no such baseline; {HOW_TO_SAVE}")));
        }
        let text = read_text(path)?;
        let refuse = |error: serde_json::Error| {
            Error::input(&name, format!("this is not a whole baseline ({error}); {HOW_TO_SAVE}"))
        };
        let document: serde_json::Value = serde_json::from_str(&text).map_err(refuse)?;
        if document["heapscope_baseline"].as_u64().is_some_and(|version| version != VERSION) {
            return Err(Error::input(
                &name,
                format!("this heapscope reads version {VERSION} of baselines only; upgrade it"),
            ));
        }
        Ok(Self { path: name.clone(), ..serde_json::from_str(&text).map_err(refuse)? })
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
        self.heap.as_ref().ok_or_else(|| {
            Error::input(&self.path, format!("this baseline is not of a heap dump; {HOW_TO_SAVE}"))
        })
    }

    pub(super) fn runs(&self) -> Result<Vec<Run>> {
        let refuse = |problem: &str| Error::input(&self.path, format!("{problem}; {HOW_TO_SAVE}"));
        let profile =
            self.profile.as_ref().ok_or_else(|| refuse("this baseline is not of profiles"))?;
        let methods = || {
            profile
                .files
                .iter()
                .flat_map(|(file, methods)| methods.iter().map(move |method| (file, method)))
        };
        if profile.samples.is_empty()
            || methods().any(|(_, (_, own))| own.len() != profile.samples.len())
        {
            return Err(refuse("the baseline's methods do not have a number for each run"));
        }
        let run = |(index, &samples): (usize, &u64)| {
            let method = |(file, (name, own)): (&String, (&String, &Vec<u64>))| {
                let counts = Counts { own: own[index], total: own[index] };
                (
                    (name.clone(), file.clone()),
                    ProfileRow { name: name.clone(), counts, ..ProfileRow::default() },
                )
            };
            Run {
                mode: profile.mode.clone(),
                interval: profile.interval,
                origin: self.path.clone(),
                samples,
                methods: methods().map(method).collect(),
            }
        };
        Ok(profile.samples.iter().enumerate().map(run).collect())
    }
}
