//! `heapscope report`.

use std::io::IsTerminal;
use std::path::PathBuf;

use crate::analysis::flame::Flame;
use crate::analysis::profile::flame::{self, FlameOptions, Layout};
use crate::analysis::profile::focus::Focus;
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::{ProfileKey, ProfileTop, Rank};
use crate::cli::arguments::{FOR_PROFILES, PROFILE_FILTER, ProfileFlags, refuse_flags};
use crate::cli::default_dump;
use crate::cli::output::Output;
use crate::cli::profiles::{Opened, Profiles};
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, PageFlags};
use crate::profile::{Profile, ReadOptions};
use crate::render::Format;
use crate::render::reports::browser::{Links, ProfileFlames, profile_report};
use crate::util::error::{Error, Result};

/// Let me look around: one HTML file to open or to attach to a ticket
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope report dump.json -o report.html
  heapscope report profile.dump -o report.html")]
pub struct Arguments {
    /// Heap dumps of one process (oldest first), a recording, or profiles [default: piped data, the input last named here, ./dump.json]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    page: PageFlags,

    #[command(flatten)]
    focus: ProfileFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let advice = "`summary` and `leaks` have other formats";
        crate::cli::arguments::warn_of_extension(self.output.as_deref(), "HTML", advice);
        let (output, focus) =
            (Output::new(self.output, Format::Text, None), Focus::from(self.focus));
        if output.path.is_none() && std::io::stdout().is_terminal() {
            return Err(Error::usage("a report is a page for a browser; add `-o report.html`"));
        }
        let inputs = default_dump::unless_named(self.inputs)?;
        let mut dumps = Dumps::new(session, &inputs, &output);
        match session.open_unless_recording(&inputs, &output)? {
            Some(Opened::Profiles(profiles)) => return of_profiles(profiles, &focus, &output),
            Some(Opened::Dump(first)) => dumps.first = Some(first),
            None => {}
        }
        refuse_flags(FOR_PROFILES, &[(!focus.is_empty(), PROFILE_FILTER)])?;
        let page = dumps.overview(&self.page, Links::None)?;
        output.write_noted(&page.html, &page.notes)
    }
}

fn of_profiles(profiles: Profiles, focus: &Focus, output: &Output) -> Result<()> {
    let profile = profiles.merged(ReadOptions { lines: true, ..ReadOptions::default() }, focus)?;
    // A profile can lack lines, and its page is whole without them.
    let keys = [ProfileKey::Method, ProfileKey::Gem, ProfileKey::File, ProfileKey::Line];
    let tops: Vec<ProfileTop> =
        keys.into_iter().filter_map(|key| ProfileTop::of(&profile, key, Rank::Own).ok()).collect();
    let flames = profile.has_stacks().then(|| flames_of(&profile)).transpose()?;
    let summary = ProfileSummary::of(&profile)?;
    let subject = match profile.readings.len() {
        0 | 1 => profile.origin.clone(),
        count => format!("{} and {} more", profile.origin, count - 1),
    };
    output.write_noted(&profile_report(&subject, &summary, flames.as_ref(), &tops), &summary.notes)
}

fn flames_of(profile: &Profile) -> Result<ProfileFlames> {
    let draw = |profile: Profile, layout: Layout, fold_middleware: bool| {
        let smallest_fraction = Some(Flame::SMALLEST_DRAWN);
        flame::of(profile, FlameOptions { layout, fold_middleware, smallest_fraction })
    };
    let app = Focus::of_gem("app").apply(profile.clone()).ok().filter(Profile::has_stacks);
    Ok(ProfileFlames {
        app: app.map(|app| draw(app, Layout::Merged, false)).transpose()?,
        merged: draw(profile.clone(), Layout::Merged, true)?,
        reversed: draw(profile.clone(), Layout::Reversed, false)?,
    })
}
