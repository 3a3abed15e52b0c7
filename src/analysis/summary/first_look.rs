//! The first report after `record --pid` has attached to a process: what its RSS consists of, and
//! its biggest holders. One dump is enough for this, long before there can be a verdict on leaks.

use super::accumulation::{self, AccumulationPoint};
use crate::analysis::diagnosis::ProcessDiagnosis;
use crate::graph::Graph;
use crate::recording::RecordedProcess;
use crate::select::naming::Namer;

const MOST_HOLDERS: usize = 8;

pub struct FirstLook {
    /// The process's diagnosis, of which only the name, the RSS and its parts are shown.
    pub process: ProcessDiagnosis,
    /// The biggest accumulation points, the biggest first.
    pub holders: Vec<AccumulationPoint>,
}

impl FirstLook {
    /// `graph` is the heap of the process's last dump.
    pub fn of(process: &RecordedProcess, graph: &Graph) -> Self {
        let biggest = graph
            .rooted()
            .map(|it| accumulation::biggest_of_program(&Namer::new(it), MOST_HOLDERS));
        let holders = biggest.unwrap_or_default();
        Self { process: ProcessDiagnosis::of_recorded(process, None), holders }
    }
}
