//! Names the request or job, and the line, under which memory stepped up.

use std::cmp::Reverse;

use super::ProcessDiagnosis;
use super::shape::Life;
use crate::recording::{RecordedProcess, Surge};
use crate::ruby::{SourceRoots, Sources};
use crate::select::grouping::ranked;
use crate::select::place::{Place, own_line};

const MOST_STEPS: usize = 3;
/// The log, the end of a request and a backtrace are each noted up to a poll or two late.
const LEEWAY_SECONDS: f64 = 0.5;

#[derive(Debug)]
pub struct Culprit {
    pub bytes: u64,
    /// Whether memory stayed there.
    pub is_step: bool,
    /// When it began and ended, in the moments of its life.
    pub moments: (f64, f64),
    pub has_clock: bool,
    /// When it ended, by the log's clock.
    pub time: Option<f64>,
    /// The request or job, and its percentage of the CPU time meanwhile if that is known.
    pub work: Option<(String, Option<u64>)>,
    /// Where the threads were most as it rose.
    pub line: Option<Place>,
}

impl Culprit {
    /// The biggest first.
    pub(super) fn all(life: &Life) -> Vec<Self> {
        let new = |bytes: f64, is_step: bool, moments: (f64, f64)| {
            let time = life.origin.map(|origin| origin + moments.1);
            Self {
                bytes: bytes as u64,
                is_step,
                moments,
                has_clock: life.has_clock,
                time,
                work: None,
                line: None,
            }
        };
        let mut all =
            Vec::from_iter(life.steps.iter().map(|it| new(it.bytes(), true, (it.from.0, it.to.0))));
        all.sort_by_key(|it| Reverse(it.bytes));
        all.truncate(MOST_STEPS);
        all.extend(
            life.spike.filter(|_| all.is_empty()).map(|(at, peak)| new(peak, false, (at, at))),
        );
        all
    }

    fn name(&mut self, process: &RecordedProcess, sources: &Sources<'_>) -> Option<()> {
        let (end, took) = (self.time?, self.moments.1 - self.moments.0);
        let leeway = LEEWAY_SECONDS + if self.is_step { took } else { 10.0 };
        let is_then =
            |time_ms: u64| (end - took - leeway..=end + leeway).contains(&(time_ms as f64 / 1e3));
        let surges: Vec<&Surge> =
            process.work.surges.iter().filter(|it| is_then(it.time_ms)).collect();
        let weight = |surge: &Surge| surge.bytes.min(1 << 48);
        let running = ranked(surges.iter().filter_map(|it| Some((it.work.as_ref()?, weight(it)))));
        // A long job ends long after its step, and one that is killed never does.
        let steps = process.work.units.iter().filter_map(|unit| Some((&unit.name, unit.step?)));
        let fitting = steps.filter(|(name, step)| {
            (is_then(step.time_ms) || running.iter().any(|it| it.0 == *name))
                && step.own_bytes() >= self.bytes / 5
        });
        let ended = fitting
            .max_by_key(|it| it.1.own_bytes())
            .map(|(name, step)| (name.clone(), Some(step.percent)));
        self.work = ended.or_else(|| Some((running.first()?.0.clone(), None)));
        let own = surges.iter().filter(|it| it.work.as_ref() == self.work.as_ref().map(|it| &it.0));
        let lines = Vec::from_iter(own.filter_map(|it| {
            Some((own_line(&Place::all(&it.backtrace, sources))?.clone(), weight(it)))
        }));
        let (site, _) =
            *ranked(lines.iter().map(|(place, bytes)| (&place.site, *bytes))).first()?;
        self.line = lines.iter().find(|it| it.0.site == *site).map(|it| it.0.quoted(sources));
        Some(())
    }
}

impl ProcessDiagnosis {
    pub(super) fn name_culprits(
        &mut self,
        process: &RecordedProcess,
        roots: &SourceRoots,
        full_paths: bool,
    ) {
        let frames = process.work.surges.iter().flat_map(|it| &it.backtrace);
        let sources = Sources::new(frames.map(|it| it.file.clone()).collect(), roots, full_paths);
        for culprit in &mut self.culprits {
            culprit.name(process, &sources);
        }
    }
}
