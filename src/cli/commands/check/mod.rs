//! `heapscope check`.

mod rules;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::analysis::judged_recording::Depth;
use crate::analysis::profile::comparison::{Run, check_alike};
use crate::analysis::profile::focus::Focus;
use crate::cli::arguments::chosen_format;
use crate::cli::messages;
use crate::cli::output::Output;
use crate::cli::profiles::{Opened, Profiles};
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::gate::{self, Baseline, Check, Heaps, Rules};
use crate::input::Reading;
use crate::profile::Profile;
use crate::render::Format;
use crate::render::export::ci;
use crate::ruby::Checkout;
use crate::util::error::{Error, Result};
use rules::RuleFlags;

const FAILED: u8 = 1;

/// May this be merged? Exits with 1 if a rule fails, and with 2 if it cannot be judged
#[derive(clap::Args)]
#[command(after_help = "\
Rules can also stand in heapscope.toml.

Examples:
  heapscope check dump.json --no-leaks --max-bytes 200MB
  heapscope check dump.json --save-baseline heap-baseline.json
  heapscope check dump.json --baseline heap-baseline.json --max-growth 5%
  heapscope check profile.dump --gem activerecord --max-share 30%")]
pub struct Arguments {
    /// Heap dumps of one process (oldest first), a recording, or profiles; - is stdin
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Write what later builds are compared with, if the rules pass
    #[arg(long, value_name = "FILE")]
    save_baseline: Option<PathBuf>,

    #[command(flatten)]
    verdict: VerdictFlags,

    #[command(flatten)]
    rules: RuleFlags,

    /// [default: junit for -o *.xml, else by the extension of -o, else text]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<FormatFlag>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Suspects to show; 0 is all [default: 5]
    #[arg(long, value_name = "N", help_heading = "Output")]
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatFlag {
    Text,
    Json,
    #[value(alias = "xml")]
    Junit,
    /// Annotations for GitHub Actions
    Github,
    /// For a job summary
    #[value(alias = "md")]
    Markdown,
}

/// The outcome, what it was read from, and the baseline to save.
type Judged = (Check, Vec<Reading>, Option<Baseline>);

impl Arguments {
    pub fn run(mut self, session: Session) -> Result<ExitCode> {
        let session = session.always_strict();
        let flag = chosen_format(self.format, self.output.as_deref(), "text");
        let format = match flag {
            Some(FormatFlag::Json) => Format::Json,
            Some(FormatFlag::Markdown) => Format::Markdown,
            _ => Format::Text,
        };
        let output = Output::new(self.output.take(), format, self.limit);
        let saved =
            self.save_baseline.take().map(|path| Output::new(Some(path), Format::Json, None));
        let config = self.rules.config_path();
        config
            .iter()
            .chain(self.rules.baseline.as_ref())
            .try_for_each(|path| output.check_against(path))?;
        if let Some(saved) = &saved {
            session.check_all(&[&self.inputs[..], config.as_slice()].concat(), saved)?;
        }
        let opened = session.open_unless_recording(&self.inputs, &output)?;
        let mut rules =
            self.rules.resolve(matches!(opened, Some(Opened::Profiles(_))), saved.is_some())?;
        self.verdict.min_bytes = self.verdict.min_bytes.or(rules.min_bytes);
        let baseline = rules
            .baseline
            .take()
            .as_deref()
            .map(|path: &Path| output.check_against(path).and_then(|()| Baseline::read(path)))
            .transpose()?;
        let mut dumps = Dumps::new(session, &self.inputs, &output);
        let (check, readings, new_baseline) = match opened {
            Some(Opened::Profiles(profiles)) => {
                of_profiles(profiles, &rules, baseline.as_ref(), session.full_paths)?
            }
            opened => {
                if let Some(Opened::Dump(first)) = opened {
                    dumps.first = Some(first);
                }
                self.of_dumps(dumps, &rules, baseline.as_ref(), saved.is_some())?
            }
        };
        if let Some((saved, baseline)) = saved.zip(new_baseline) {
            if check.passed() {
                saved.write(baseline.to_text().as_bytes())?;
            }
            messages::note(if check.passed() {
                "saved the baseline"
            } else {
                "the baseline was not saved, because a rule failed"
            });
            if saved.path.is_none()
                || (check.rules.is_empty() && format == Format::Text && flag.is_none())
            {
                return Ok(ExitCode::from(if check.passed() { 0 } else { FAILED }));
            }
        }
        match flag {
            Some(FormatFlag::Junit) => {
                output.write_noted(&ci::junit(&check).map_err(Error::usage)?, &check.notes)
            }
            Some(FormatFlag::Github) => {
                output.write_noted(&ci::github(&check, &Checkout::here()), &check.notes)
            }
            _ => output.report(&check, &readings),
        }?;
        Ok(ExitCode::from(if check.passed() { 0 } else { FAILED }))
    }

    fn of_dumps(
        &self,
        mut dumps: Dumps<'_>,
        rules: &Rules,
        baseline: Option<&Baseline>,
        is_saving: bool,
    ) -> Result<Judged> {
        let wants_verdict = rules.no_leaks || baseline.is_some();
        let depth = if wants_verdict { Depth::LatestRun } else { Depth::Logs };
        let mut recording = dumps.recording(&self.verdict, depth)?;
        let mut heaps = Heaps::new(rules, is_saving || baseline.is_some());
        // With no dump at all, how the processes ended says best why.
        if let Some(recording) = recording.as_ref().filter(|it| it.dumped_by_size().is_empty())
            && (rules.no_leaks || heaps.are_wanted())
        {
            let processes = Vec::from_iter(recording.current().map(|it| &it.recorded));
            return Err(recording.naming_earlier_runs(gate::nothing_captured(&processes)));
        }
        let (verdicts, seen) = match wants_verdict {
            true => dumps.verdicts(recording.as_mut(), &self.verdict)?,
            false => (Vec::new(), None),
        };
        let mut readings = Vec::from_iter(verdicts.iter().flat_map(|it| it.readings.clone()));
        if heaps.are_wanted() {
            let more = dumps.each_newest(recording.as_ref(), seen, |graph| heaps.add(graph))?;
            let is_new = |it: &Reading| readings.iter().all(|known| known.path != it.path);
            readings.extend(Vec::from_iter(more.into_iter().filter(is_new)));
        } else if let Some(main) = seen {
            heaps.add(&main)?;
        }
        let leaks = Vec::from_iter(verdicts.into_iter().map(|it| it.leaks));
        let finished = heaps.finish(&leaks, recording.as_ref(), baseline);
        let (check, new_baseline) = finished.map_err(|error| match &recording {
            Some(recording) => recording.naming_earlier_runs(error),
            None => error,
        })?;
        Ok((check, readings, new_baseline))
    }
}

fn of_profiles(
    profiles: Profiles,
    rules: &Rules,
    baseline: Option<&Baseline>,
    full_paths: bool,
) -> Result<Judged> {
    let (mut runs, focus) = (Vec::new(), Focus::default());
    let each = profiles.each(&focus).map(|profile| {
        let profile = profile?;
        if profile.samples == 0 {
            return Err(Error::input(&profile.origin, "the profile has no samples, so there is nothing to check; did it run for long enough?"));
        }
        runs.push(Run::of(&profile));
        Ok(profile)
    });
    let profile = Profile::merged(each, true, full_paths)?;
    check_alike([&runs, &[]])?;
    Ok((
        Check::of_profile(rules, &profile, &runs, baseline)?,
        profile.readings,
        Some(Baseline::of_runs(&runs)),
    ))
}
