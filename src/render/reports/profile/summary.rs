//! The report of `summary` on a profile: what was sampled, the application's busiest lines, and
//! the busiest methods, gems and threads.

use super::top::time_of;
use crate::analysis::profile::summary::ProfileSummary;
use crate::profile::State;
use crate::render::page::{Page, count_and_share, prefixed};
use crate::render::report::View;
use crate::render::reports::summary::SUMMARY_ROWS;
use crate::render::table::{Cell, Table};
use crate::util::units::{count, counted, milliseconds, percent, speller};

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
        let (unit, amount) = (self.methods.unit, speller(self.methods.unit)(self.samples));
        let mut facts = vec![
            ("mode", self.mode_in_words.clone()),
            (if unit == "nanoseconds" { "time" } else { unit }, amount + &runs),
        ];
        facts.extend(self.time().map(|time| ("time", time)));
        if unit != "nanoseconds" {
            facts.extend([missed, ("in GC", count_and_share(self.gc_samples, self.samples))]);
        }
        facts.push(("stacks", stacks));
        facts
    }

    fn time(&self) -> Option<String> {
        let each = self.methods.sample_nanos;
        let Some(all) = time_of(self.samples, each) else {
            let reason = "unknown: the kernel can sample less often than asked, and only `raw: true` records how often";
            let is_sampled = self.mode.as_deref() == Some("cpu") && self.interval.is_some();
            return is_sampled.then(|| reason.to_owned());
        };
        Some(format!("{}, at {} a sample", all.text(), milliseconds(each? as u64)))
    }

    pub(in crate::render) fn thread_table(&self, max_rows: usize) -> Table {
        let (shown, left_out) = self.threads.split_at(max_rows.min(self.threads.len()));
        let has_states = shown.iter().any(|thread| thread.by_state.is_some());
        let states = State::ALL.into_iter().filter(|_| has_states).map(State::name);
        let mut table = Table::new(&[&["all"][..], &Vec::from_iter(states), &["thread"]].concat());
        for thread in shown {
            let states = thread.by_state.unwrap_or_default().into_iter().filter(|_| has_states);
            let amounts = [thread.samples].into_iter().chain(states);
            let amounts = amounts.map(|value| Cell::amount(self.methods.unit, value));
            table.rows.push(amounts.chain([Cell::Text(thread.name.clone())]).collect());
        }
        if !left_out.is_empty() {
            let gap = vec![Cell::Empty; table.headings.len() - 1];
            table.footer.push([gap, vec![Cell::more(left_out.len(), "thread")]].concat());
        }
        table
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
    if let Some(app) = &summary.app {
        page.heading("Your code, with the libraries that it calls (--gem app)");
        page.table(app.table(view.max_of_many(SUMMARY_ROWS)));
    }
    for (heading, top) in [("Busiest methods", &summary.methods), ("By gem", &summary.gems)] {
        page.heading(heading);
        page.table(top.table(view.max_of_many(SUMMARY_ROWS)));
    }
    if summary.threads.len() > 1 {
        page.heading("By thread (--thread NAME)");
        page.table(summary.thread_table(view.max_of_many(SUMMARY_ROWS)));
    }
    page
}
