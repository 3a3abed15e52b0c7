//! A profile at a glance.

use serde::Serialize;

use crate::analysis::profile::summary::ProfileSummary;
use crate::render::json::profile::SummaryJson;
use crate::render::page::Page;
use crate::render::report::{Report, View};
use crate::render::reports::summary::SUMMARY_ROWS;
use crate::util::units::{count, counted, percent};

impl ProfileSummary {
    /// Labels and their text.
    pub(in crate::render) fn facts(&self) -> Vec<(&'static str, String)> {
        let runs = if self.runs > 1 {
            format!(" in {}", counted(self.runs, "profile"))
        } else {
            String::new()
        };
        let triggers = self.samples.saturating_add(self.missed_samples);
        let missed = if self.mode.as_deref() == Some("object") {
            ("allocated", counted(triggers, "object"))
        } else {
            (
                "missed",
                format!(
                    "{} ({} of all that were due)",
                    count(self.missed_samples),
                    percent(self.missed_samples, triggers)
                ),
            )
        };
        let stacks = self
            .distinct_stacks
            .map_or("none; profile with `raw: true` for flame graphs".to_owned(), |it| {
                format!("{} distinct", count(it))
            });
        vec![
            ("mode", self.mode_in_words.clone()),
            (self.methods.unit, count(self.samples) + &runs),
            missed,
            (
                "in GC",
                format!("{} ({})", count(self.gc_samples), percent(self.gc_samples, self.samples)),
            ),
            ("stacks", stacks),
        ]
    }
}

impl Report for ProfileSummary {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        page.fields(0, self.facts());
        if self.samples == 0 {
            page.gap();
            page.plain("There is nothing more to say; did it run for long enough?");
            return page;
        }
        for (heading, top) in [("Busiest methods", &self.methods), ("By gem", &self.gems)] {
            page.heading(heading);
            page.table(top.table(view.max_of_many(SUMMARY_ROWS)));
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        SummaryJson::of(self, view.max_of_many(SUMMARY_ROWS))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
