//! Draws a flame graph with inferno.
//!
//! inferno reads folded text, in which `;`, a leading `#` and a trailing number have meanings,
//! and it colours by name alone. So names travel through it with private-use characters that
//! hide those and carry the colour, and the finished SVG is cleaned of them.

use std::collections::BTreeMap;
use std::io;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::flame_search::index_json;
use super::folded;
use crate::analysis::flame::{Flame, FlameTree, Frame};
use crate::heap::Interner;
use crate::profile::GC_LABEL;
use crate::render::escape::{markup, printable};
use crate::select::grouping::ranked;
use crate::util::units;

/// Chromium opens this many frames in well under a second.
const MAX_FRAMES: usize = 5_000;

const SCRIPT: &str = concat!(
    include_str!("../../../templates/flame_search.js"),
    include_str!("../../../templates/flame_svg.js"),
);

const STYLE: &str = include_str!("../../../templates/flame_svg.css");

const SEMICOLON: char = '\u{10FF00}';
const GUARD: char = '\u{10FF01}';
const FIRST_COLOUR_MARK: u32 = 0x10_FF02;

/// Light enough for black text. The application always has the first.
const COLOURS: [u32; 14] = [
    0xF6_A96B, 0x8E_C1E8, 0x9F_D49A, 0xC7_B1E3, 0xF2_D675, 0x86_D3CD, 0xF0_A3BB, 0xC9_D681,
    0xA9_B4F0, 0xDD_B892, 0xB4_E0F0, 0xE6_B3E0, 0xBF_E3C4, 0xF3_C4B0,
];
pub(in crate::render) const GREY: u32 = 0xD4_D4D8;
const GC_RED: u32 = 0xEE_6B6B;

/// The colour of each family of frames, such as a gem.
type Colours<'a> = BTreeMap<&'a str, u32>;

pub fn svg(flame: &Flame) -> io::Result<String> {
    let least = flame.tree.totals()[FlameTree::ROOT] / Flame::SMALLEST_DRAWN;
    let pruned = flame.sequence.is_none().then(|| flame.tree.pruned(least, MAX_FRAMES));
    let tree = pruned.as_ref().unwrap_or(&flame.tree);
    let colours = family_colours(flame);
    let (mut palette, mut marks) = (PaletteMap::default(), Interner::default());
    palette.insert("", rgb(GREY));
    let (totals, bases) = (tree.totals(), tree.base_totals());
    let mut lines = folded::lines(flame, tree, false, |index| {
        let (name, colour) =
            look(flame, &tree.frames[index], totals[index], bases[index], &colours);
        let name = marked(&name, marks.intern(&colour));
        palette.insert(&name, rgb(colour));
        name
    });
    // inferno keeps the order of its input only in a flame chart, and draws that backwards.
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
    let svg: String = String::from_utf8_lossy(&drawn).chars().filter_map(unmarked).collect();
    let svg = with_legend(&svg, flame, &colours).unwrap_or(svg);
    let (body, _) = svg.rsplit_once("</svg>").unwrap_or((&svg, ""));
    let index = flame.search_index.as_ref().map_or("null".to_owned(), index_json);
    let data = format!("const SEARCH_INDEX = {index}, IS_COMPARISON = {};", flame.has_base);
    Ok(format!("{body}<style>{STYLE}</style><script><![CDATA[{SCRIPT}{data}]]></script></svg>\n"))
}

/// A frame's name and colour. In a comparison, both show how its `total` differs from its `base`.
fn look(flame: &Flame, frame: &Frame, total: u64, base: u64, colours: &Colours) -> (String, u32) {
    let change = total.wrapping_sub(base) as i64;
    match frame.family.as_deref() {
        _ if flame.has_base && change != 0 => {
            let name = format!("{} {}", frame.name, units::signed(change, flame.spell()));
            (name, change_colour(change, total.max(base)))
        }
        Some(family) if !flame.has_base => (frame.name.clone(), colours[family]),
        _ => (frame.name.clone(), GREY),
    }
}

/// Adds rows under the graph that give each colour's family and share.
fn with_legend(svg: &str, flame: &Flame, colours: &Colours) -> Option<String> {
    const MOST: usize = 12;
    /// As many as fit a window of 800 pixels.
    const ROW_CHARS: usize = 104;
    const ROW_HEIGHT: usize = 20;
    let total = flame.tree.totals()[FlameTree::ROOT];
    let (mut rows, mut used) = (Vec::<String>::new(), ROW_CHARS);
    for (family, weight) in flame.shares.iter().take(MOST).filter(|_| !flame.has_base) {
        let label = format!("{} {}", printable(family), units::percent(*weight, total));
        used += label.chars().count() + 4;
        if used > ROW_CHARS {
            rows.push(String::new());
            used = label.chars().count() + 4;
        }
        let colour = colours.get(family.as_str())?;
        *rows.last_mut()? +=
            &format!("<tspan dx=\"14\" fill=\"#{colour:06x}\">█</tspan> {}", markup(&label));
    }
    let height: usize =
        svg.split_once("<svg ")?.1.split_once(" height=\"")?.1.split_once('"')?.0.parse().ok()?;
    let taller = height + ROW_HEIGHT * rows.len();
    let row = |(index, row): (usize, &String)| {
        format!("<text class=\"legend\" y=\"{}\">{row}</text>", height + ROW_HEIGHT * index + 10)
    };
    let legend: String = rows.iter().enumerate().map(row).collect();
    let (head, frames) = svg.split_at(svg.find("<svg id=\"frames\"")?);
    let head = head
        .replace(&format!("height=\"{height}\""), &format!("height=\"{taller}\""))
        .replacen(&format!(" {height}\""), &format!(" {taller}\""), 1);
    Some(format!("{head}{legend}{frames}"))
}

/// Hides from inferno the characters that it would interpret, and appends the colour's number.
fn marked(name: &str, colour: u32) -> String {
    let name = printable(name)
        .replace(|character| character >= SEMICOLON, "\u{FFFD}")
        .replace(';', &SEMICOLON.to_string());
    let guard =
        name.starts_with(|first: char| first == '#' || first.is_whitespace()).then_some(GUARD);
    let mark = char::from_u32(FIRST_COLOUR_MARK + colour);
    guard.into_iter().chain(name.chars()).chain(mark).collect()
}

/// Undoes `marked`, one character at a time.
fn unmarked(character: char) -> Option<char> {
    if character == SEMICOLON { Some(';') } else { (character < SEMICOLON).then_some(character) }
}

/// Heavier families choose first, so that only small ones share a colour.
pub(in crate::render) fn family_colours(flame: &Flame) -> Colours<'_> {
    let frames = flame.tree.frames.iter();
    let drawn = frames.filter_map(|frame| Some((frame.family.as_deref()?, frame.own_weight)));
    let shares = flame.shares.iter().map(|(family, weight)| (family.as_str(), *weight));
    let mut free = COLOURS[1..].iter().cycle();
    let mut colour = |family: &str| match family {
        "app" => COLOURS[0],
        GC_LABEL => GC_RED,
        _ if family.starts_with('(') => GREY,
        _ => free.next().copied().unwrap_or(GREY),
    };
    ranked(drawn.chain(shares)).into_iter().map(|(family, _)| (family, colour(family))).collect()
}

/// Red for growth and blue for shrinking, darker when the change is more of the frame.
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
