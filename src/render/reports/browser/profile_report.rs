//! The page that `report` makes of a profile.

use super::ROWS;
use super::flame::write_flame;
use crate::analysis::flame::Flame;
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::ProfileTop;
use crate::render::page::Page;
use crate::render::write::html;

/// `flames` are the usual graph and the reversed one, if the profile has stacks.
pub fn profile_report(
    subject: &str,
    summary: &ProfileSummary,
    flames: Option<&[Flame; 2]>,
    tops: &[ProfileTop],
) -> String {
    let mut page = Page { subject: subject.to_owned(), ..Page::default() };
    page.section("profile", format!("Profile in {}", summary.mode_in_words));
    page.fields(0, summary.facts());
    summary.notes.iter().for_each(|note| page.faint(note));
    if let Some([merged, reversed]) = flames {
        let order = "caller to callee. A gem’s share is its own code and the C functions that it calls, which are grey";
        page.chapter("Flame graph", |it| write_flame(it, "flames", "Flame graph", merged, order));
        let order = "the running method, then its callers";
        page.chapter("Reversed", |it| write_flame(it, "reversed", "Reversed", reversed, order));
    }
    for top in tops {
        let title = format!("By {}", top.key.name());
        page.chapter(&title, |page| page.section(format!("by-{}", top.key.name()), &title));
        page.table(top.table(ROWS));
    }
    html::write(&page)
}
