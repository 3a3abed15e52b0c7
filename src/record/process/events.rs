//! Handles the agent's events: each updates the [`Process`]'s log, schedule or description.
//! `protocol` says what each event means.

use std::time::Duration;

use super::Process;
use crate::record::log::DumpNote;
use crate::record::protocol::{Counters, Event, Inherited, Occasion, Order, SamplerStart};
use crate::record::sampling::Sampling;
use crate::record::schedule::Moment;
use crate::record::{system, users};
use crate::recording;

impl Process<'_> {
    pub(super) fn handle(&mut self, event: Event) {
        match event {
            Event::Started { ruby, parent, inherited, is_attached, title, sampler } => {
                let description = &mut self.description;
                (description.ruby, description.parent) =
                    (ruby, self.mailbox.view().map_or(parent, |it| it.process(parent)));
                (description.is_forked, description.title) = (inherited.is_some(), title);
                self.log.begin(inherited.as_ref().map_or(0, |it| it.work));
                if let Some(Inherited { work, own_bytes }) = inherited {
                    self.schedule.note_inherited(work, own_bytes);
                    self.fork_history.inherited_bytes = own_bytes;
                }
                if is_attached {
                    self.note_attached();
                }
                sampler.into_iter().for_each(|it| self.attach_sampler(it));
            }
            Event::Sample { counters } => self.note_counters(&counters, None),
            Event::Collected { cpu_microseconds, counters } => {
                self.collection_ordered = None;
                self.note_counters(&counters, None);
                self.schedule.note_collection(Duration::from_micros(cpu_microseconds));
            }
            Event::Dumped { dump, pause_ms, is_buffered, counters } => {
                self.log.knows_peak &= !is_buffered;
                self.note_dumped(dump, pause_ms, &counters);
            }
            Event::DumpFailed { dump, problem } => {
                if self.dumps.note_failed(dump, problem) == Some(Occasion::Exit) {
                    self.send(&Order::Leave);
                }
            }
            Event::Account { account } => {
                self.schedule.note_object_bytes(account.object_bytes);
                let account = match self.account.take() {
                    Some(before) => account.following(before),
                    None => account,
                };
                // An error is ignored, since the dump is still useful without its account.
                _ = self.path().map(|it| recording::save_account(it, &account));
                self.account = Some(account);
            }
            Event::DumpAsked { asker, keeps_strings } => self.askers.push((asker, keeps_strings)),
            Event::Work { units } => {
                self.schedule.note_served();
                self.fork_history.units_run += units.iter().map(|it| it.runs).sum::<u64>();
                self.activity.add_work(units);
            }
            Event::Surge { bytes, mut threads } => {
                if let Some(view) = self.mailbox.view() {
                    for surge in &mut threads {
                        surge.thread =
                            surge.thread.and_then(|it| view.thread(self.mailbox.process, it));
                    }
                }
                self.activity.add_surges(self.page_faults.divide(bytes, threads))
            }
            Event::Searched { milliseconds } => {
                self.schedule.note_watch_cost(Duration::from_millis(milliseconds));
            }
            Event::Watched { watch } => self.activity.add_watch(watch, &self.mailbox),
            Event::Remark { text } => self.remark(text),
            Event::Fault { problem, place } => {
                let place = place.map(|it| format!(" at {it}")).unwrap_or_default();
                self.remark(format!(
                    "its agent met an error{place}, so the recording may lack something: {problem}"
                ));
            }
            Event::Ending { ending } => self.announced_ending = ending,
            Event::Exiting { counters } => {
                self.is_exiting = true;
                self.note_counters(&counters, None);
                if self.schedule.is_unused_fork() {
                    self.description.is_idle = true;
                    self.describe();
                    self.send(&Order::Leave);
                } else {
                    self.order_dump(Occasion::Exit);
                }
            }
        }
    }

    /// Fills in what the agent cannot know of a process that was already running. The user is
    /// waiting for a first answer, so it is dumped as soon as it has its turn.
    fn note_attached(&mut self) {
        let process = self.mailbox.process;
        self.description.is_forked = system::is_fork(process);
        self.description.age_at_attach_ms =
            Some(system::age(process).unwrap_or_default().as_millis() as u64);
        self.wants_dump = true;
    }

    /// Opens the shared memory of the process's sampler, or warns that it has no sampler.
    fn attach_sampler(&mut self, start: SamplerStart) {
        let (mailbox, process) = (&self.mailbox.path, self.mailbox.process);
        let problem = match start {
            SamplerStart::Running(id) => match users::as_owner_of(mailbox, |_| {
                Sampling::attach(id, process)
            }) {
                Ok(sampling) => return self.sampling = Some(sampling),
                // The process has already ended or called `exec`, and its shared memory went with
                // it.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EIDRM)) => {
                    return;
                }
                Err(error) => format!("its samples cannot be read: {error}"),
            },
            // The user has had this warning for the parent already.
            SamplerStart::Refused(_) if self.description.is_forked => return,
            SamplerStart::Refused(problem) => problem,
        };
        self.remark(format!("its allocations are not sampled, since {problem}"));
    }

    /// Joins the agent's counters with what the recorder measures, for the schedule.
    fn moment(&self, counters: &Counters) -> Moment {
        Moment {
            age: self.age(),
            cpu: system::own_cpu_time(self.mailbox.process),
            own_bytes: self.log.latest_usage().own_bytes(),
            work: counters.work,
            loaded_files: counters.loaded_files,
            live_objects: counters.stat("heap_live_slots").unwrap_or(0),
            major_collections: counters.stat("major_gc_count").unwrap_or(0),
            marked_objects: counters.stat("heap_marked_slots"),
        }
    }

    fn note_counters(&mut self, counters: &Counters, dump: Option<DumpNote>) {
        self.log.add(counters, dump, self.dumping_since().is_some());
        self.schedule.note(self.moment(counters));
        if counters.is_in_job {
            self.fork_history.note_job_on_main_thread();
        }
        let only_supervises = self.schedule.only_supervises();
        let description = &mut self.description;
        if (&description.title, description.is_idle) != (&counters.title, only_supervises) {
            description.title.clone_from(&counters.title);
            description.is_idle = only_supervises;
            self.describe();
        }
    }

    fn note_dumped(&mut self, dump: u64, pause_ms: u64, counters: &Counters) {
        let pause = Duration::from_millis(pause_ms);
        let Some(occasion) = self.dumps.note_dumped(dump, self.moment(counters), pause) else {
            return;
        };
        self.note_counters(counters, Some(DumpNote { occasion, dump, pause_ms }));
        self.activity.note_dump(dump);
        if occasion == Occasion::Exit {
            self.send(&Order::Leave);
        }
    }
}
