//! The page that `report` makes of a profile.

use std::cmp::Reverse;

use super::ROWS;
use super::flame::write_unindexed_flame;
use crate::analysis::flame::Flame;
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::{ProfileRow, ProfileTop};
use crate::render::export::flame_search::index_json;
use crate::render::page::Page;
use crate::render::table::Table;
use crate::render::write::html;
use crate::ruby::Package;
use crate::util::order::Ordered;

/// Rows beyond [`ROWS`], for the search to find. More would make the page slow to open.
const MORE_ROWS: usize = 1_300;

pub struct ProfileFlames {
    /// Of the application's frames alone, if it has any.
    pub app: Option<Flame>,
    pub merged: Flame,
    pub reversed: Flame,
}

/// `flames` need a profile with stacks.
pub fn profile_report(
    subject: &str,
    summary: &ProfileSummary,
    flames: Option<&ProfileFlames>,
    tops: &[ProfileTop],
) -> String {
    let mut page = Page { subject: subject.to_owned(), ..Page::default() };
    page.section("profile", format!("Profile in {}", summary.mode_in_words));
    page.fields(0, summary.facts());
    summary.notes.iter().for_each(|note| page.faint(note));
    if let Some(app) = &summary.app {
        page.chapter("Your code", |page| page.section("app", "Your code"));
        page.faint("Here a line’s self time includes the time in the libraries that it calls.");
        page.table(table(app));
    }
    if let Some(ProfileFlames { app, merged, reversed }) = flames {
        if let Some(app) = app {
            let order = "caller to callee, without libraries. Shares are of the whole profile";
            write_unindexed_flame(&mut page, "app-flames", "Flame graph of your code", app, order);
        }
        let order = "caller to callee. A gem’s share is its own code and the C functions that it calls, which are grey";
        page.chapter("Flame graph", |it| {
            write_unindexed_flame(it, "flames", "Flame graph", merged, order)
        });
        let order = "the running method, then its callers";
        page.chapter("Reversed", |it| {
            write_unindexed_flame(it, "reversed", "Reversed", reversed, order)
        });
        // Every graph searches the index of the merged one, which has all the methods.
        let index = merged.search_index.as_ref().map(index_json);
        page.search_indexes.extend(index.map(|it| ("app-flames flames reversed".to_owned(), it)));
    }
    for top in tops {
        let title = format!("By {}", top.key.name());
        page.chapter(&title, |page| page.section(format!("by-{}", top.key.name()), &title));
        page.table(table(top));
    }
    if summary.threads.len() > 1 {
        page.chapter("By thread", |page| page.section("by-thread", "By thread"));
        page.table(summary.thread_table(ROWS).of_names());
    }
    html::write(&page)
}

/// The rows with most self time, then the application's, then those with most total time.
fn table(top: &ProfileTop) -> Table {
    let is_app = |row: &ProfileRow| row.file.as_ref().is_some_and(|it| it.package == Package::App);
    let mut ranked = Vec::from_iter(top.rows.iter().enumerate());
    ranked.order_by_key(|&(place, row)| Reverse((place < ROWS, is_app(row), row.counts.total)));
    let shown = ranked.len().min(ROWS + MORE_ROWS);
    ranked[..shown].order_by_key(|&(place, _)| place);
    let rows = Vec::from_iter(ranked.into_iter().map(|(_, row)| row.clone()));
    top.table_of(&rows[..shown], &rows[shown..], top.sample_nanos).of_names()
}
