//! Everything that heapscope and its agent say to each other, as JSON. `spool` carries it in files.
//!
//! An [`Order`] goes to the agent, where `messages/orders.rb` obeys it. An [`Event`] comes from the
//! agent, through `messages/mailbox.rb`. The agent always belongs to the same build as the
//! recorder, so none of this is a stored format.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::recording::{Account, Ending, Surge, Watch, WorkTotals};
use crate::ruby::Frame;

/// The settings that every agent of a run reads when it starts.
#[derive(Serialize)]
pub struct Config {
    /// Whether to turn on Ruby's allocation tracing.
    pub trace: bool,
    /// Whether watches may be ordered, for which the agent must remember scripts as they are
    /// loaded.
    pub watch: bool,
    /// The mean number of allocated bytes between two samples. `None` turns the sampler off.
    pub sample_bytes: Option<u64>,
    /// The lines of the recorder's `/proc/self/status` that describe its seccomp filters. The
    /// sampler starts only in a process that has the same.
    pub filters: Vec<String>,
    /// The PID namespace whose ids the recorder can interpret, as `/proc/self/ns/pid` names it. An
    /// agent in any other stays off.
    pub pid_namespace: Option<PathBuf>,
    /// Under `heapscope profile -- COMMAND`, how each process is to profile itself.
    pub profile: Option<ProfileOrder>,
}

/// What the recorder, or another heapscope command, tells an agent to do.
#[derive(Serialize)]
#[serde(tag = "order", rename_all = "snake_case")]
pub enum Order {
    /// The process is worth recording, so it is to send [`Event::Exiting`] before it ends.
    Adopt {
        /// The process's directory in the recording. `None` if its path is not UTF-8, which JSON
        /// cannot carry.
        directory: Option<String>,
    },
    /// Run a full collection, if the program allows those.
    Collect,
    Dump(DumpOrder),
    /// The first step of a watch: find these holders in the running process, and answer with
    /// [`Clues`] in the file `clues`.
    Survey {
        holders: Vec<SurveyedHolder>,
    },
    /// The second step: watch these lines for each holder of the last survey, and then make the
    /// file `watching`.
    Watch {
        id: u64,
        milliseconds: u64,
        holders: Vec<Vec<WatchedLine>>,
    },
    Profile(ProfileOrder),
    EndProfile,
    /// The process, which is waiting at its exit, may end now.
    Leave,
}

#[derive(Clone, Copy, Serialize)]
pub struct DumpOrder {
    /// The dump's number, which counts from 1 in each process.
    pub dump: u64,
    pub occasion: Occasion,
    /// Whether a fork writes it, rather than the process itself.
    pub forks: bool,
    /// Whether the fork lowers its priority, so that the application gets the processor first.
    pub low_priority: bool,
    /// Whether there is enough memory to hold the dump's whole text, if the process writes it
    /// itself.
    pub may_buffer: bool,
    /// The time in Unix milliseconds after which nobody waits for the dump, so the agent ignores
    /// the order.
    pub expires_ms: u64,
}

/// Why a dump is taken.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    /// The schedule or a `snapshot` command asks for it.
    Request,
    /// RSS has reached `--dump-at-rss`.
    Rss,
    /// The process is exiting.
    Exit,
}

/// What an agent tells the recorder.
#[derive(Deserialize, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The first event of each process.
    Started {
        /// The version of Ruby.
        ruby: String,
        parent: u32,
        /// `None` unless the process is a fork of its parent.
        inherited: Option<Inherited>,
        /// Whether the process had been running without the agent.
        is_attached: bool,
        title: String,
        /// `None` if no sampler was asked for.
        sampler: Option<SamplerStart>,
    },
    /// The regular reading of the counters, for the log.
    Sample {
        counters: Counters,
    },
    /// The answer to [`Order::Collect`].
    Collected {
        cpu_microseconds: u64,
        counters: Counters,
    },
    /// The process has done its part of a dump. A fork may still be writing it.
    Dumped {
        dump: u64,
        pause_ms: u64,
        /// Whether the process held the whole text in memory, so that its peak of RSS is no longer
        /// the application's own.
        is_buffered: bool,
        counters: Counters,
    },
    DumpFailed {
        dump: u64,
        problem: String,
    },
    /// How the process's memory divides into parts, as measured by a dump's fork.
    Account {
        account: Account,
    },
    /// This one comes from `heapscope snapshot`, which has the process id `asker` and waits for an
    /// [`Answer`].
    DumpAsked {
        asker: u32,
        keeps_strings: bool,
    },
    /// The requests, jobs and tests that have finished since the last such event.
    Work {
        units: Vec<WorkTotals>,
    },
    /// RSS has risen by these bytes to a new peak, and the threads were at these places.
    Surge {
        bytes: u64,
        threads: Vec<ThreadSurge>,
    },
    /// The agent took this long to search the heap for a watch.
    Searched {
        milliseconds: u64,
    },
    /// All that a watch has seen so far.
    Watched {
        watch: Watch,
    },
    /// A warning for the user that the agent cannot do all that it was asked to.
    Remark {
        text: String,
    },
    /// The first exception that the agent kept from the application.
    Fault {
        problem: String,
        place: Option<String>,
    },
    /// How the process is about to end. `None` takes that back, as after an `exec` that failed.
    Ending {
        ending: Option<Ending>,
    },
    /// The process waits for a last dump, and then for [`Order::Leave`].
    Exiting {
        counters: Counters,
    },
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum SamplerStart {
    /// The id of the shared memory that has its samples.
    Running(i32),
    /// Why it is off.
    Refused(String),
}

/// One thread at a surge of RSS. `page_faults` has yet to work out its part of the bytes.
#[derive(Deserialize, Serialize)]
pub struct ThreadSurge {
    /// The id that Linux has for the thread, if Ruby can tell and the thread has one of its own.
    pub thread: Option<u32>,
    #[serde(flatten)]
    pub surge: Surge,
}

/// What a fork has from its parent, before it does anything itself.
#[derive(Deserialize, Serialize)]
pub struct Inherited {
    /// The objects that the application had allocated before the fork.
    pub work: u64,
    /// Its memory without mapped files, or 0 if that is unknown.
    pub own_bytes: u64,
}

/// What only Ruby knows of its process at one moment. `agent/memory/counters.rb` reads it.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Counters {
    /// In Unix milliseconds.
    pub time_ms: u64,
    /// The process's `$PROGRAM_NAME`.
    pub title: String,
    /// The length of `$LOADED_FEATURES`, which shows whether the process is still booting.
    pub loaded_files: u64,
    /// The objects that the application has allocated so far, without the agent's own.
    pub work: u64,
    /// How many collections the agent has forced.
    pub forced_gc_count: u64,
    /// Whether the main thread is running a job.
    pub is_in_job: bool,
    /// What caused the latest collection, and what made it a full one, from `GC.latest_gc_info`.
    pub gc_by: Option<String>,
    pub major_by: Option<String>,
    /// The memory of YJIT, while that is on.
    pub jit_bytes: Option<u64>,
    /// `GC.stat`, whose keys depend on the version of Ruby.
    pub stat: Map<String, Value>,
}

impl Counters {
    pub fn stat(&self, key: &str) -> Option<u64> {
        self.stat.get(key)?.as_u64()
    }
}

/// The first line in a dump's pipe. After it come the corrections, the stacks, and then the dump
/// itself.
#[derive(Deserialize)]
pub struct Preamble {
    /// The id of the fork that writes the dump, if one does.
    pub writer: Option<u32>,
    /// The addresses of objects that were roots before the fork, and are to be added to the dump's
    /// roots.
    pub roots: Vec<String>,
    /// The length of the corrections: lines that replace the dump's own lines for the same objects,
    /// such as the threads that a fork lacks.
    pub correction_bytes: u64,
    /// The length of the threads' stacks, which are stored with the dump's names.
    pub stack_bytes: u64,
}

/// The recorder's answer to `heapscope snapshot`: the dump's path, or why there is none.
pub type Answer = Result<OsString, String>;

/// One holder that the agent is to find for a watch.
#[derive(Serialize)]
pub struct SurveyedHolder {
    /// How it grows, which decides what the agent measures: `collection`, `table`, `chain`,
    /// `threads` or `calls`.
    pub kind: &'static str,
    /// The class of a chain's links.
    pub link: Option<String>,
    /// The path to each of the holder's objects.
    pub trails: Vec<HolderPath>,
}

/// The path from a root to an object in the last dump. Addresses are spelled as `Kernel#to_s`
/// spells them.
#[derive(Serialize)]
pub struct HolderPath {
    pub steps: Vec<PathStep>,
    /// The address of one thing that the object holds. If the application has replaced the object
    /// since, the new one is recognised by holding this too.
    pub member: Option<String>,
}

/// One object on a [`HolderPath`].
#[derive(Serialize)]
pub struct PathStep {
    pub address: String,
    /// The length of a collection or a String.
    pub length: u64,
    pub class_name: String,
}

/// A line whose method or block the agent is to watch.
#[derive(Serialize)]
pub struct WatchedLine {
    pub path: String,
    /// The line's number.
    pub first: i64,
    /// The last line of the statement if it writes to the holder, or else 0.
    pub last: i64,
}

/// The agent's answer to [`Order::Survey`], from which `watch_plan` picks the lines to watch. It
/// has one entry for each holder of the order.
#[derive(Deserialize)]
pub struct Clues {
    pub holders: Vec<HolderClues>,
}

#[derive(Deserialize)]
pub struct HolderClues {
    pub is_found: bool,
    /// The variables on the way to the holder, nearest first.
    pub names: Vec<VariableClue>,
    /// The files that define the holder's own methods.
    pub files: Vec<String>,
    /// Where the default blocks of the Hashes on the way begin. Such a block can store when a
    /// missing key is read.
    pub default_blocks: Vec<Frame>,
    /// The backtrace of a thread that has the holder in a local variable.
    pub frames: Vec<Frame>,
}

#[derive(Deserialize)]
pub struct VariableClue {
    /// As it is spelled in source code, such as `@items` or `:cache`.
    pub name: String,
    /// The class of the object that has the variable, and the files of its methods.
    pub owner: String,
    pub files: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct ProfileOrder {
    /// Where the agent writes the profile; `profiling` describes the files.
    pub directory: PathBuf,
    pub mode: &'static str,
    pub interval: u64,
    /// How long to profile. `None` means until the process ends.
    pub milliseconds: Option<u64>,
    /// A pattern for the names of the requests or jobs to profile.
    pub only: Option<String>,
}

/// What a process writes when its part of a profile is over.
#[derive(Deserialize)]
pub struct ProfileOutcome {
    /// The profiler's name, or `None` if the program could load none.
    pub profiler: Option<String>,
    /// The mode that was used. It differs from that of the order if the profiler could not do that
    /// one.
    pub mode: String,
    /// Why the profile ended early, if it did.
    pub problem: Option<String>,
    /// How many requests or jobs were profiled, if they were profiled one by one.
    pub units: Option<u64>,
    /// The names of some requests or jobs that ran meanwhile.
    pub names: Vec<String>,
}
