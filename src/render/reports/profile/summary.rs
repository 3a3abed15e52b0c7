//! The report of `summary` on a profile: what was sampled, and the busiest methods and gems.

use crate::analysis::profile::summary::ProfileSummary;
use crate::render::page::{Page, count_and_share, prefixed};
use crate::render::report::View;
use crate::render::reports::summary::SUMMARY_ROWS;
use crate::util::units::{count, counted, percent};

impl ProfileSummary {
    /// Labels and their text.
    pub(in crate::render) fn facts(&self) -> Vec<(&'static str, String)> {
        let runs = prefixed(" in ", (self.runs > 1).then(|| counted(self.runs, "profile")));
        let triggers = self.samples.saturating_add(self.missed_samples);
        let missed = if self.mode.as_deref() == Some("object") {
            ("allocated", counted(triggers, "object"))
        } else {
            let share = percent(self.missed_samples, triggers);
            ("missed", format!("{} ({share} of all that were due)", count(self.missed_samples)))
        };
        let stacks = match self.distinct_stacks {
            Some(stacks) => format!("{} distinct", count(stacks)),
            None => "none; profile with `raw: true` for flame graphs".to_owned(),
        };
        vec![
            ("mode", self.mode_in_words.clone()),
            (self.methods.unit, count(self.samples) + &runs),
            missed,
            ("in GC", count_and_share(self.gc_samples, self.samples)),
            ("stacks", stacks),
        ]
    }
}

pub fn page(summary: &ProfileSummary, view: &View) -> Page {
    let mut page = Page::default();
    page.fields(0, summary.facts());
    if summary.samples == 0 {
        page.gap();
        page.plain("There is nothing more to say; did it run for long enough?");
        return page;
    }
    for (heading, top) in [("Busiest methods", &summary.methods), ("By gem", &summary.gems)] {
        page.heading(heading);
        page.table(top.table(view.max_of_many(SUMMARY_ROWS)));
    }
    page
}
