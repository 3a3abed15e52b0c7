//! Spells a path from a root to an object, the same way in every report.

use crate::graph::Role;
use crate::render::page::{Page, prefixed};
use crate::select::naming::{Described, root_label};
use crate::select::path_tree::{Path, Step};
use crate::util::units;

/// `@items Array (2 elements)`, `500 × Order`, `chain of 6,000 Revision`.
pub fn step_label(step: &Step) -> String {
    let (label, count) = (&step.object.label, units::count(step.objects));
    let label = match step.objects {
        // As Ruby would print it, to tell an instance from its class.
        1 if step.object.role == Role::Instance && *label == step.object.class => {
            format!("#<{label}>")
        }
        1 => label.clone(),
        _ if step.is_chain => format!("chain of {count} {label}"),
        _ => format!("{count} × {label}"),
    };
    match &step.via {
        Some(name) if name.contains(' ') || name == "code" => format!("[{name}] {label}"),
        Some(name) => format!("{name} {label}"),
        None => label,
    }
}

/// Where the object was made. Left out for a closure, whose label says it, and for a named module.
fn made_at(object: &Described) -> Option<String> {
    let is_named_module = object.role == Role::Module && !object.label.starts_with('(');
    let site = object.site.as_ref().filter(|_| object.role != Role::Closure && !is_named_module);
    site.map(|site| format!("made at {site}"))
}

/// `Object > Phrases > Hash (200 entries)`. The VM is named only if no class or thread follows.
pub fn one_line(path: &Path) -> String {
    let first = path.steps.first().map(|step| step.object.role);
    let is_plain = path.root == "vm" && matches!(first, Some(Role::Module | Role::Thread));
    let root = (!is_plain).then(|| root_label(&path.root).to_owned());
    root.into_iter().chain(path.steps.iter().map(step_label)).collect::<Vec<_>>().join(" > ")
}

/// The path on one line, and where its last step was made.
pub fn one_line_with_site(path: &Path) -> String {
    one_line(path) + &prefixed(", ", path.steps.last().and_then(|step| made_at(&step.object)))
}

/// One step a line, each with where it was made and its address.
pub fn write_steps(page: &mut Page, path: &Path) {
    const MAX_LABEL_COLUMN: usize = 48;
    page.plain(format!("   {}", root_label(&path.root)));
    let labels: Vec<String> = path.steps.iter().map(step_label).collect();
    let widths = labels.iter().map(|label| label.chars().count());
    let width = widths.filter(|&width| width <= MAX_LABEL_COLUMN).max().unwrap_or(0);
    for (step, label) in path.steps.iter().zip(labels) {
        let example = if step.objects > 1 { "e.g. " } else { "" };
        let place = prefixed("  ", made_at(&step.object));
        page.plain(format!("   > {label:<width$}  {example}{}{place}", step.object.address));
    }
}
