//! The page about a profile.

use super::flame;
use super::heap_report::ROWS;
use super::parts::{Document, Grid, Part, Section, Span};
use crate::analysis::flame::Flame;
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::profile::top::ProfileTop;

/// `flames` are the usual graph and the reversed one, if the profile has stacks.
pub fn profile_report(
    subject: &str,
    summary: &ProfileSummary,
    flames: Option<&[Flame; 2]>,
    tops: &[ProfileTop],
) -> String {
    let about = [Part::facts(summary.facts())]
        .into_iter()
        .chain(summary.notes.iter().map(|note| Part::remark(note)));
    let mut sections = vec![Section::new(
        "profile",
        &format!("Profile in {}", summary.mode_in_words),
        about.collect(),
    )];
    let mut navigation = Vec::new();
    if let Some([merged, reversed]) = flames {
        let titled = |title: &str, section: Option<Section>| {
            section.map(|it| Section { title: title.to_owned(), ..it })
        };
        sections
            .extend(titled("Flame graph", flame::section("flames", merged, "caller to callee. A gem’s share is its own code and the C functions that it calls, which are grey")));
        sections.extend(titled(
            "Reversed",
            flame::section("reversed", reversed, "the running method, then its callers"),
        ));
    }
    for top in tops {
        let grid = Grid::of(&top.table(ROWS), |_, _| None);
        sections.push(Section::new(
            format!("by-{}", top.key.name()),
            &format!("By {}", top.key.name()),
            vec![Part::Table(grid)],
        ));
    }
    navigation.extend(
        sections[1..]
            .iter()
            .map(|section| Span::new(&section.title, Some(format!("#{}", section.id)))),
    );
    Document::new(subject, navigation, sections).to_string()
}
