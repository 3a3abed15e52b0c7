//! A flame graph as elements of the page, so that it follows the theme and the keyboard.

use super::parts::{Part, Section, clipped};
use crate::analysis::flame::{Flame, FlameTree};
use crate::render::export::flame_svg::{GREY, family_colours};
use crate::util::units::percent;

const MAX_FRAMES: usize = 1_500;
const MAX_NAME_CHARS: usize = 120;
const LEGEND_ENTRIES: usize = 12;

pub struct FlameDrawing {
    pub rows: usize,
    pub frames: Vec<Tile>,
    pub legend: Vec<(u32, String)>,
}

/// In percent of the width.
pub struct Tile {
    pub row: usize,
    pub left: f64,
    pub width: f64,
    pub colour: u32,
    pub name: String,
    pub title: String,
}

/// `order` says what the levels are, from the top down.
pub fn section(id: &str, flame: &Flame, order: &str) -> Option<Section> {
    let total = Some(flame.tree.totals()[FlameTree::ROOT]).filter(|&total| total > 0)?;
    let tree = flame.tree.pruned(total / Flame::SMALLEST_DRAWN, MAX_FRAMES);
    let (totals, colours) = (tree.totals(), family_colours(flame));
    let mut next_left = vec![0; totals.len()];
    let draw = |(index, row): (usize, usize)| {
        let frame = &tree.frames[index];
        let left = next_left[frame.parent];
        next_left[frame.parent] += totals[index];
        next_left[index] = left;
        let name = clipped(&frame.name, MAX_NAME_CHARS);
        Tile {
            row,
            left: 100.0 * left as f64 / total as f64,
            width: 100.0 * totals[index] as f64 / total as f64,
            colour: frame.family.as_deref().map_or(GREY, |family| colours[family]),
            title: format!(
                "{name}: {} ({})",
                flame.spell()(totals[index]),
                percent(totals[index], total)
            ),
            name,
        }
    };
    let frames: Vec<Tile> = tree.walk().into_iter().map(draw).collect();
    let entry = |(family, weight): &(String, u64)| {
        (
            colours[family.as_str()],
            format!("{} {}", clipped(family, MAX_NAME_CHARS), percent(*weight, total)),
        )
    };
    let legend = flame.shares.iter().take(LEGEND_ENTRIES).map(entry).collect();
    let drawing =
        FlameDrawing { rows: frames.iter().map(|frame| frame.row + 1).max()?, frames, legend };
    let help = format!(
        "From the top down: {order}. Click or press Enter to zoom; arrow keys move, and Escape goes back."
    );
    Some(Section::new(id, &flame.title, vec![Part::remark(&help), Part::Flame(drawing)]))
}
