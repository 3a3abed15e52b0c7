//! Draws a flame graph with inferno.
//!
//! inferno reads folded text, in which `;`, a leading `#` and a trailing number have meanings,
//! and it colours by name alone. So names travel through it with private-use characters that
//! hide those and carry the colour, and the finished SVG is cleaned of them.

use std::collections::BTreeMap;
use std::io;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::escape::printable;
use super::flame::stacks;
use crate::analysis::flame_tree::{Flame, FlameTree};
use crate::analysis::grouping::ranked;
use crate::heap::Interner;
use crate::units;

/// A frame of 1/5,000 is a quarter of a pixel, which zooming can still reach.
const MIN_SHARE: u64 = 5_000;
/// Chromium opens this many frames in well under a second.
const MAX_FRAMES: usize = 5_000;

const SEMICOLON: char = '\u{10FF00}';
const GUARD: char = '\u{10FF01}';
const FIRST_COLOUR_MARK: u32 = 0x10_FF02;

/// Light enough for black text. The application always has the first.
const COLOURS: [u32; 14] = [
    0xF6_A96B, 0x8E_C1E8, 0x9F_D49A, 0xC7_B1E3, 0xF2_D675, 0x86_D3CD, 0xF0_A3BB, 0xC9_D681,
    0xA9_B4F0, 0xDD_B892, 0xB4_E0F0, 0xE6_B3E0, 0xBF_E3C4, 0xF3_C4B0,
];
const GREY: u32 = 0xD4_D4D8;

pub fn svg(flame: &Flame) -> io::Result<String> {
    let tree = flame.tree.pruned(flame.tree.totals()[FlameTree::ROOT] / MIN_SHARE, MAX_FRAMES);
    let colours = family_colours(&tree);
    let (mut palette, mut marks) = (PaletteMap::default(), Interner::default());
    palette.insert("", rgb(GREY));
    let (totals, bases) = (tree.totals(), tree.base_totals());
    let mut lines = stacks(&tree, false, |index| {
        let frame = &tree.frames[index];
        let change = totals[index].wrapping_sub(bases[index]) as i64;
        let (name, colour) = match frame.family.as_deref() {
            _ if flame.has_base && change != 0 => {
                let name = format!("{} {}", frame.name, units::signed(change, flame.spell()));
                (name, change_colour(change, totals[index].max(bases[index])))
            }
            Some(family) if !flame.has_base => (frame.name.clone(), COLOURS[colours[family]]),
            _ => (frame.name.clone(), GREY),
        };
        let name = marked(&name, marks.intern(&colour));
        palette.insert(&name, rgb(colour));
        name
    });
    // Only as a flame chart does inferno keep the order of its input, and then backwards.
    lines.reverse();
    let mut options = Options::default();
    options.flame_chart = true;
    options.title = printable(&flame.title).into_owned();
    options.subtitle = Some(printable(&flame.legend).into_owned());
    options.count_name = flame.unit.to_owned();
    options.name_type = String::new();
    options.min_width = 0.0;
    options.stroke_color = StrokeColor::Color(rgb(0xFF_FFFF));
    options.frame_height = 20;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(BackgroundColor::Flat(rgb(0xFF_FFFF)));
    options.palette_map = Some(&mut palette);
    let mut drawn = Vec::new();
    from_lines(&mut options, lines.iter().map(String::as_str), &mut drawn)?;
    let unmarked = |character: char| {
        if character == SEMICOLON {
            Some(';')
        } else {
            Some(character).filter(|&plain| plain < SEMICOLON)
        }
    };
    Ok(String::from_utf8_lossy(&drawn).chars().filter_map(unmarked).collect())
}

fn marked(name: &str, colour: u32) -> String {
    let name = printable(name)
        .replace(|character| character >= SEMICOLON, "\u{FFFD}")
        .replace(';', &SEMICOLON.to_string());
    let guard =
        name.starts_with(|first: char| first == '#' || first.is_whitespace()).then_some(GUARD);
    guard
        .into_iter()
        .chain(name.chars())
        .chain(char::from_u32(FIRST_COLOUR_MARK + colour))
        .collect()
}

/// Heavier families choose first, so that only small ones share a colour.
fn family_colours(tree: &FlameTree) -> BTreeMap<&str, usize> {
    let weights =
        tree.frames.iter().filter_map(|frame| Some((frame.family.as_deref()?, frame.own_weight)));
    let others = ranked(weights).into_iter().filter(|&(family, _)| family != "app");
    others
        .enumerate()
        .map(|(rank, (family, _))| (family, 1 + rank % (COLOURS.len() - 1)))
        .chain([("app", 0)])
        .collect()
}

/// Deeper for a change that is a bigger part of the frame.
fn change_colour(change: i64, weight: u64) -> u32 {
    const REDS: [u32; 4] = [0xF3_E3E1, 0xF8_C9C0, 0xF5_A294, 0xEE_7B6A];
    const BLUES: [u32; 4] = [0xE0_E7F0, 0xC0_D9F2, 0x98_C2EC, 0x72_A9E3];
    let share = units::ratio(change.unsigned_abs(), weight);
    let shade = [0.05, 0.2, 0.5].iter().filter(|&&bound| share >= bound).count();
    if change > 0 { REDS[shade] } else { BLUES[shade] }
}

fn rgb(colour: u32) -> Color {
    let [_, r, g, b] = colour.to_be_bytes();
    Color { r, g, b }
}
