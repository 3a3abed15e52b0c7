//! The paths that keep objects alive.

use serde::Serialize;

use super::paths::{one_line, write_steps};
use crate::analysis::why::Why;
use crate::render::json::why::WhyJson;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::{Report, View};
use crate::util::units;

impl Report for Why {
    fn page(&self, _: &View) -> Page {
        let mut page = Page::default();
        let retaining = |bytes: u64| format!("retaining {}", units::bytes(bytes));
        page.heading(format!(
            "{}: {}, {}",
            self.subject,
            objects_and_bytes(self.total),
            retaining(self.retained_bytes)
        ));
        if !self.garbage.is_empty() {
            let which = if self.garbage == self.total {
                "All garbage".to_owned()
            } else {
                format!("Garbage: {}", objects_and_bytes(self.garbage))
            };
            page.plain(format!(
                "{which}. No root reaches garbage, so the next collection frees it."
            ));
        }
        for (index, route) in self.routes.iter().enumerate() {
            page.gap();
            if route.tally != self.total {
                page.heading(format!(
                    "{}. {}, {}",
                    index + 1,
                    objects_and_bytes(route.tally),
                    retaining(route.retained_bytes)
                ));
            }
            write_steps(&mut page, &route.path);
        }
        if !self.more_routes.is_empty() {
            let paths = units::counted(self.more_routes.len() as u64, "more path");
            page.gap();
            page.faint(format!(
                "({paths} to {}; `--limit 0` shows all)",
                objects_and_bytes(self.more_routes.iter().copied().sum())
            ));
        }
        if !self.other_paths.is_empty() {
            page.heading("Also held through");
            for path in &self.other_paths {
                let holder = path
                    .steps
                    .iter()
                    .rev()
                    .nth(1)
                    .map(|step| format!(" (from {})", step.object.address));
                page.plain(format!("   {}{}", one_line(path), holder.unwrap_or_default()));
            }
            if self.more_other_paths > 0 {
                page.faint(format!(
                    "   ({})",
                    units::counted(self.more_other_paths as u64, "more path")
                ));
            }
        }
        page
    }

    fn json(&self, _: &View) -> impl Serialize {
        WhyJson::of(self)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
