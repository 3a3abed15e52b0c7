//! Lays a flame graph out as tiles. Unlike an SVG, they follow the page's theme and the keyboard.

use crate::analysis::flame::{Flame, FlameTree};
use crate::render::escape::clipped;
use crate::render::export::flame_search::index_json;
use crate::render::export::flame_svg::{GREY, family_colours};
use crate::render::page::{Chart, Page, Tile};
use crate::util::units::percent;

const MAX_FRAMES: usize = 1_500;
const MAX_NAME_CHARS: usize = 120;
const LEGEND_ENTRIES: usize = 12;

/// Adds a section, unless the graph is empty. `order` says what the levels are, from the top down.
pub fn write_flame(page: &mut Page, id: &str, title: &str, flame: &Flame, order: &str) {
    if let Some(index) = &flame.search_index {
        page.search_indexes.push((id.to_owned(), index_json(index)));
    }
    write_unindexed_flame(page, id, title, flame, order);
}

/// Like [`write_flame`], for one of several graphs of a profile whose index the page has once.
pub fn write_unindexed_flame(page: &mut Page, id: &str, title: &str, flame: &Flame, order: &str) {
    let total @ 1.. = flame.tree.totals()[FlameTree::ROOT] else { return };
    // A graph of a filtered profile gives shares of the whole profile, as `top` does.
    let whole = flame.search_index.as_ref().map_or(total, |index| index.whole);
    let tree = flame.tree.pruned(total / Flame::SMALLEST_DRAWN, MAX_FRAMES);
    let (totals, colours) = (tree.totals(), family_colours(flame));
    // For each frame, the weight to the left of its next child.
    let mut next_left = vec![0; totals.len()];
    let mut tiles = Vec::new();
    for (index, row) in tree.walk() {
        let (frame, weight) = (&tree.frames[index], totals[index]);
        let left = next_left[frame.parent];
        next_left[frame.parent] += weight;
        next_left[index] = left;
        let name = clipped(&frame.name, MAX_NAME_CHARS);
        tiles.push(Tile {
            row,
            left: 100.0 * left as f64 / total as f64,
            width: 100.0 * weight as f64 / total as f64,
            weight,
            colour: frame.family.as_deref().map_or(GREY, |family| colours[family]),
            title: format!("{name}: {} ({})", flame.spell()(weight), percent(weight, whole)),
            name,
        });
    }
    let legend = flame.shares.iter().take(LEGEND_ENTRIES).map(|(family, weight)| {
        let label = format!("{} {}", clipped(family, MAX_NAME_CHARS), percent(*weight, whole));
        (colours[family.as_str()], label)
    });
    let keys = "Click or press Enter to zoom; arrow keys move, and Escape goes back.";
    page.section(id, title);
    page.faint(format!("From the top down: {order}. {keys}"));
    page.chart(Chart::Flame(tiles, legend.collect()));
}
