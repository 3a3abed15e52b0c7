//! `heapscope profile`.

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use signal_hook::consts::SIGINT;

use crate::cli::output::Output;
use crate::cli::{default_dump, messages};
use crate::input::{Content, ProfileFormat, Source};
use crate::profile::{self, Choice, Profile, ReadOptions, State};
use crate::record::{Captured, ProfileOutcome, ProfileSettings};
use crate::render::Format;
use crate::render::export::stackprof;
use crate::util::error::{Error, Result};
use crate::util::shell;
use crate::util::units::{self, counted, parse_duration};

/// Longer profiles of a live process take fewer samples a second, since it holds them all.
const USUAL_TIME: Duration = Duration::from_secs(30);
const LONGEST_TIME: Duration = Duration::from_secs(3_600);
const NO_PROFILER: &str = "the program can load neither stackprof nor vernier; add this to its Gemfile, and start it through `bundle exec`:\n  gem \"stackprof\", require: false";

/// Where does the time go? Profile a command, or a process that is being recorded
#[derive(clap::Args)]
#[command(
    override_usage = "heapscope profile [OPTIONS] PID\n       heapscope profile [OPTIONS] -- COMMAND...",
    after_help = "\
The program needs stackprof or vernier. `heapscope summary` then shows its slowest lines.

Examples:
  heapscope profile 4711 --for 30s --only 'OrdersController#index'
  heapscope profile --mode cpu -- bundle exec rspec"
)]
pub struct Arguments {
    /// A process under `heapscope record`
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    pid: Option<u32>,

    /// How long to profile a process; Ctrl-C ends it sooner [default: 30s]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, conflicts_with = "command")]
    duration: Option<Duration>,

    #[arg(long, value_enum, default_value = "wall")]
    mode: Mode,

    /// Only this action, job or path, as `diagnose` names it; * is a wildcard
    #[arg(long, value_name = "WORK", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    only: Option<String>,

    /// Microseconds or allocations between samples [default: about 1000, and more for over 30s]
    #[arg(long, value_name = "N")]
    interval: Option<NonZeroU32>,

    /// Where to write it, as stackprof's JSON
    #[arg(short, long, value_name = "FILE", default_value = "profile.json")]
    output: PathBuf,

    /// The program and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Mode {
    /// Time as it passes, with waits for the database
    Wall,
    /// Time on the processor
    Cpu,
    /// Allocations
    Object,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let duration = self.duration.unwrap_or(USUAL_TIME);
        if duration.as_millis() == 0 || duration > LONGEST_TIME {
            return Err(Error::usage("--for is a time of up to an hour, such as 30s"));
        }
        let (mut order, output) =
            (self.order(duration), Output::new(Some(self.output.clone()), Format::Text, None));
        output.check_writable()?;
        let (captured, code) = match self.pid {
            None => Captured::of_command(self.command, &order, messages::warning)?,
            Some(pid) => (of_process(pid, &order, duration)?, 0),
        };
        let outcomes = captured.outcomes();
        if order.mode == "wall" && outcomes.iter().any(|it| it.mode == "cpu") {
            order.mode = "cpu";
            messages::note(
                "this is CPU time, without waits: stackprof before 0.2.22 cannot follow a server's threads in wall mode",
            );
        }
        let profile = read_parts(&captured, self.mode, &order)?;
        let Some(profile) = profile.filter(|it| it.samples > 0) else {
            return Err(Error::usage(why_empty(&outcomes, &order, code)));
        };
        for problem in outcomes.iter().filter_map(|it| it.problem.as_ref()) {
            messages::warning(&format!("the profile ended early: {problem}"));
        }
        output.write_with(|out| {
            let mut out = BufWriter::new(out);
            stackprof::write(&profile, &mut out).and_then(|()| out.flush())
        })?;
        default_dump::remember(&self.output);
        let units = outcomes.iter().filter_map(|it| it.units).reduce(|sum, more| sum + more);
        messages::note(&format!(
            "wrote {}{} to {path}; next: `heapscope summary {path}`",
            counted(profile.samples, "sample"),
            units
                .map(|it| format!(" of {} requests or jobs", units::count(it)))
                .unwrap_or_default(),
            path = shell::word(&self.output.to_string_lossy())
        ));
        Ok(ExitCode::from(code))
    }

    fn order(&self, duration: Duration) -> ProfileSettings {
        // Allocations come in cycles, with which a round interval would keep step.
        let (mode, usual) = match self.mode {
            Mode::Wall => ("wall", 1_000),
            Mode::Cpu => ("cpu", 1_000),
            Mode::Object => ("object", 1_009),
        };
        let stretch = duration.as_secs().div_ceil(USUAL_TIME.as_secs()).max(1);
        let interval = self.interval.map_or(usual * stretch, |it| it.get().into());
        ProfileSettings { mode, interval, only: self.only.clone() }
    }
}

fn of_process(pid: u32, order: &ProfileSettings, duration: Duration) -> Result<Captured> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    let _ = signal_hook::flag::register(SIGINT, Arc::clone(&is_stopped));
    let time = units::duration(duration.as_secs_f64());
    messages::note(&format!("profiling process {pid} for {time}"));
    if let workers @ [_, ..] = &Captured::workers_of(pid)[..] {
        let workers = Vec::from_iter(workers.iter().map(u32::to_string)).join(", ");
        messages::warning(&format!(
            "its workers are not profiled with it; if they do the work, give one of their ids: {workers}"
        ));
    }
    Captured::of_process(pid, order, duration, &is_stopped)
}

/// All as one, or `None` if there are none.
fn read_parts(captured: &Captured, mode: Mode, order: &ProfileSettings) -> Result<Option<Profile>> {
    let (parts, is_shared) = captured.parts();
    if is_shared {
        messages::warning(
            "other work ran on other threads nearly throughout, and is in the profile too; wall mode with stackprof 0.2.22 or later keeps it out",
        );
    }
    let read = |path: &PathBuf| {
        let source = Source::open(path, Arc::new(|_| {}))?;
        let is_vernier = source.content() == Content::Profile(ProfileFormat::Vernier);
        let states = Vec::from_iter((is_vernier && mode == Mode::Cpu).then_some(State::Running));
        let allocations = is_vernier && mode == Mode::Object;
        let choice = Choice { states, allocations, ..Choice::default() };
        let mut part =
            profile::read(source, ReadOptions { lines: true, timeline: false }, &choice)?.remove(0);
        (part.mode, part.interval) = (Some(order.mode.to_owned()), Some(order.interval));
        if allocations {
            // As stackprof counts those that it did not sample.
            part.missed_samples = part.samples.saturating_mul(order.interval - 1);
        }
        Ok(part)
    };
    (!parts.is_empty()).then(|| Profile::merged(parts.iter().map(read), false, true)).transpose()
}

fn why_empty(outcomes: &[ProfileOutcome], order: &ProfileSettings, code: u8) -> String {
    let names = Vec::from_iter(outcomes.iter().flat_map(|it| &it.names).map(String::as_str));
    let is_by_unit = outcomes.iter().any(|it| it.units == Some(0));
    match (outcomes.iter().find_map(|it| it.problem.as_ref()), &order.only) {
        (Some(problem), _) => format!("cannot profile the program: {problem}"),
        _ if outcomes.is_empty() => format!(
            "no Ruby process left a profile (status {code}); that takes Ruby 2.7 or later, RUBYOPT reaching it, and an exit other than a kill"
        ),
        _ if outcomes.iter().all(|it| it.profiler.is_none()) => NO_PROFILER.to_owned(),
        (_, Some(only)) if is_by_unit && !names.is_empty() => {
            format!("nothing that ran is called {only}; there were {}", names.join(", "))
        }
        _ if is_by_unit => "no request or job began meanwhile; send some while it profiles".into(),
        _ => "no sample was taken; profile for longer, or with a shorter --interval".to_owned(),
    }
}
