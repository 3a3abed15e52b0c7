//! The report of `why`: the paths that keep objects alive.

use super::paths::{one_line, write_steps};
use crate::analysis::why::Why;
use crate::heap::Tally;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::View;
use crate::util::units::{bytes, counted};

pub fn page(why: &Why, _: &View) -> Page {
    let mut page = Page::default();
    if !why.unknown.is_empty() && why.unknown == why.total {
        page.heading(format!("{}: {}", why.subject, objects_and_bytes(why.total)));
    } else {
        page.heading(format!("{}: {}", why.subject, sizes(why.total, why.retained_bytes)));
    }
    if !why.unknown.is_empty() {
        page.plain(format!(
            "Unknown: {}. No root reaches that much, but its holders may be in the part of the dump that is missing.",
            objects_and_bytes(why.unknown)
        ));
    }
    if !why.garbage.is_empty() {
        let which = if why.garbage == why.total {
            "All garbage".to_owned()
        } else {
            format!("Garbage: {}", objects_and_bytes(why.garbage))
        };
        page.plain(format!("{which}. No root reaches garbage, so the next collection frees it."));
    }
    for (number, route) in (1..).zip(&why.routes) {
        page.gap();
        if route.tally != why.total {
            page.heading(format!("{number}. {}", sizes(route.tally, route.retained_bytes)));
        }
        write_steps(&mut page, &route.path);
    }
    if !why.more_routes.is_empty() {
        let paths = counted(why.more_routes.len() as u64, "more path");
        let rest = objects_and_bytes(why.more_routes.iter().copied().sum());
        page.gap();
        page.faint(format!("({paths} to {rest}; `--limit 0` shows all)"));
    }
    if !why.other_paths.is_empty() {
        page.heading("Also held through");
        for path in &why.other_paths {
            let holder = path.steps.iter().rev().nth(1);
            let holder = holder.map(|step| format!(" (from {})", step.object.address));
            page.plain(format!("   {}{}", one_line(path), holder.unwrap_or_default()));
        }
        if why.more_other_paths > 0 {
            page.faint(format!("   ({})", counted(why.more_other_paths as u64, "more path")));
        }
    }
    page
}

fn sizes(tally: Tally, retained_bytes: u64) -> String {
    format!("{}, retaining {}", objects_and_bytes(tally), bytes(retained_bytes))
}
