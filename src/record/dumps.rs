//! The dumps of one process, from the order until they are stored.
//!
//! `process` asks for a dump. This module checks that there is enough memory for it, sends the
//! order, and starts a thread on which a `Transfer` receives it. A dump is finished when that
//! thread has ended and the agent has reported its part.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::disk::Budget;
use super::headroom::{self, MemoryNeeds};
use super::protocol::{DumpOrder, Occasion, Order};
use super::schedule::Moment;
use super::spool::Mailbox;
use super::system;
use super::transfer::{ORDER_PATIENCE, Received, Transfer};
use crate::dump::StringKey;
use crate::recording::{self, archive::Keeper};

/// A received dump waits for the agent's report until this long after its order.
const REPORT_PATIENCE: Duration = Duration::from_secs(60);
const IN_INTERRUPTIBLE_WAIT: &str = "it is waiting for a named pipe or a file lock, which a dump would interrupt, so it was skipped";
const NO_HEADROOM: &str = "memory is too near its limit for a dump, so it was skipped";

/// A dump that is wanted, before it is known whether there is enough memory for it.
pub struct DumpRequest {
    pub occasion: Occasion,
    /// Whether a fork is to write it.
    pub forks: bool,
    /// The key with which the contents of strings are hashed. `None` keeps the contents.
    pub string_key: Option<StringKey>,
    /// The process ids of the `snapshot` commands that wait for it.
    pub askers: Vec<u32>,
    pub budget: Option<Arc<Budget>>,
}

/// A dump that has been stored or given up.
pub struct Finished {
    pub number: u64,
    pub askers: Vec<u32>,
    /// Its path, or why there is none.
    pub outcome: Result<PathBuf, String>,
    /// False if the process ended before it took the order. That does not count as a missed dump.
    pub was_expected: bool,
    /// The state of the process just after the dump's collection, and all the CPU time that the
    /// dump took. `None` if the agent never reported taking it.
    pub taken: Option<(Moment, Duration)>,
}

/// A dump that has been ordered and is not finished yet.
struct Incoming {
    order: DumpOrder,
    ordered: Instant,
    askers: Vec<u32>,
    /// Where it is to be stored.
    target: PathBuf,
    transfer: Arc<Transfer>,
    receiver: JoinHandle<Received>,
    /// Whether the agent has posted `Dumped` or `DumpFailed` for it.
    is_reported: bool,
    /// The state of the process after the collection, and for how long it stood still.
    paused: Option<(Moment, Duration)>,
}

#[derive(Default)]
pub struct Dumps {
    last_number: u64,
    /// Oldest first.
    incoming: Vec<Incoming>,
}

/// Works out the order for a dump, or returns `None` if `headroom` bytes are too few for one.
fn plan(
    number: u64,
    request: &DumpRequest,
    needs: MemoryNeeds,
    headroom: u64,
) -> Option<DumpOrder> {
    let least_headroom = match (request.forks, request.occasion) {
        (false, _) => needs.dump_in_process(),
        // A process that is exiting hardly writes to its memory, so next to no pages are copied.
        (true, Occasion::Exit) => needs.reserve(),
        (true, _) => needs.fork(),
    };
    (headroom >= least_headroom).then_some(DumpOrder {
        dump: number,
        occasion: request.occasion,
        forks: request.forks,
        // A fork with a low priority is slow to die, since it must wait for a processor. So it gets
        // one only if it will never have to be killed for memory.
        low_priority: headroom >= needs.fully_copied_fork(),
        may_buffer: needs.live_objects < needs.most_buffered_objects(headroom),
        expires_ms: recording::unix_ms() + ORDER_PATIENCE.as_millis() as u64,
    })
}

impl Dumps {
    /// Orders a dump, to be stored in `directory`, the process's directory in the recording.
    /// Returns `None` if it is under way, and otherwise the dump with the reason why it was
    /// skipped.
    pub fn order(
        &mut self,
        request: DumpRequest,
        mailbox: &Mailbox,
        directory: Option<&Path>,
        needs: MemoryNeeds,
    ) -> Option<Finished> {
        self.last_number += 1;
        let number = self.last_number;
        let begun = match (
            directory,
            plan(number, &request, needs, headroom::bytes_for(mailbox.process)),
        ) {
            (None, _) => Err("its directory cannot be made".to_owned()),
            (_, None) => Err(NO_HEADROOM.to_owned()),
            _ if request.forks && system::is_in_interruptible_wait(mailbox.process) => {
                Err(IN_INTERRUPTIBLE_WAIT.to_owned())
            }
            (Some(directory), Some(order)) => {
                let target = recording::dump_path(directory, number);
                Incoming::begin(order, &request, mailbox, target, needs)
                    .map_err(|it| it.to_string())
            }
        };
        let problem = begun.map(|incoming| self.incoming.push(incoming)).err()?;
        let askers = request.askers;
        Some(Finished { number, askers, outcome: Err(problem), was_expected: true, taken: None })
    }

    /// When the oldest dump that is under way was ordered.
    pub fn under_way_since(&self) -> Option<Instant> {
        self.incoming.first().map(|it| it.ordered)
    }

    fn find(&mut self, number: u64) -> Option<&mut Incoming> {
        self.incoming.iter_mut().find(|it| it.order.dump == number)
    }

    /// Notes that the agent has done its part of a dump. Returns the dump's occasion, or `None` if
    /// it is not under way.
    pub fn note_dumped(
        &mut self,
        number: u64,
        moment: Moment,
        pause: Duration,
    ) -> Option<Occasion> {
        let incoming = self.find(number)?;
        (incoming.is_reported, incoming.paused) = (true, Some((moment, pause)));
        Some(incoming.order.occasion)
    }

    /// Cancels a dump that the agent could not take. Returns the same as `note_dumped`.
    pub fn note_failed(&mut self, number: u64, problem: String) -> Option<Occasion> {
        let incoming = self.find(number)?;
        incoming.transfer.cancel(problem);
        incoming.is_reported = true;
        Some(incoming.order.occasion)
    }

    pub fn cancel_all(&self, reason: &str) {
        self.incoming.iter().for_each(|it| it.transfer.cancel(reason.to_owned()));
    }

    pub fn note_agent_gone(&self) {
        self.incoming.iter().for_each(|it| it.transfer.note_agent_gone());
    }

    /// How many dumps, counting from the oldest, have a receiving thread that has ended.
    pub fn count_received(&self) -> usize {
        self.incoming.iter().take_while(|it| it.receiver.is_finished()).count()
    }

    /// Removes and returns those of the first `received` dumps that the agent has reported on too.
    /// If `can_report` is false the agent has gone, and no report is waited for.
    pub fn take_finished(&mut self, received: usize, can_report: bool) -> Vec<Finished> {
        // On a full disk the agent's report is lost, so the wait for it is limited.
        let is_finished = |it: &&Incoming| {
            it.is_reported || !can_report || it.ordered.elapsed() > REPORT_PATIENCE
        };
        let count = self.incoming[..received].iter().take_while(is_finished).count();
        self.incoming.drain(..count).map(Incoming::finish).collect()
    }
}

impl Incoming {
    fn begin(
        order: DumpOrder,
        request: &DumpRequest,
        mailbox: &Mailbox,
        target: PathBuf,
        needs: MemoryNeeds,
    ) -> io::Result<Self> {
        let stem = mailbox.path.join(order.dump.to_string());
        let transfer =
            Arc::new(Transfer::new(stem, mailbox.process, request.string_key, needs.reserve()));
        let (shared, path, budget) =
            (Arc::clone(&transfer), target.clone(), request.budget.clone());
        let receiver = std::thread::Builder::new()
            .spawn(move || shared.receive(&path, budget.as_deref().map(|it| it as &dyn Keeper)))?;
        mailbox
            .send(&Order::Dump(order))
            .inspect_err(|error| transfer.cancel(error.to_string()))?;
        let (ordered, askers) = (Instant::now(), request.askers.clone());
        Ok(Self {
            order,
            ordered,
            askers,
            target,
            transfer,
            receiver,
            is_reported: false,
            paused: None,
        })
    }

    fn finish(self) -> Finished {
        let received = self.receiver.join().unwrap_or_else(|_| Received {
            outcome: Err(io::Error::other("the thread that received it crashed")),
            cpu: Duration::ZERO,
        });
        let outcome = received.outcome.and_then(|()| {
            self.target
                .canonicalize()
                .map_err(|_| io::Error::other("--max-disk had no room to keep it"))
        });
        Finished {
            number: self.order.dump,
            askers: self.askers,
            outcome: outcome.map_err(|error| error.to_string()),
            was_expected: self.transfer.has_begun()
                || self.is_reported
                || self.order.occasion == Occasion::Exit,
            taken: self.paused.map(|(moment, pause)| (moment, pause + received.cpu)),
        }
    }
}
