//! Escapes text that came from the input, so that it cannot control a terminal or reorder a line.

use std::borrow::Cow;

/// Control characters, and those that change the direction or the line of what follows.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

/// Spells unprintable characters as Ruby's `inspect` would.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::new();
    for character in text.chars() {
        match character {
            '\n' => safe.push_str("\\n"),
            '\r' => safe.push_str("\\r"),
            '\t' => safe.push_str("\\t"),
            '\x1B' => safe.push_str("\\e"),
            _ if is_unprintable(character) => {
                safe.push_str(&format!("\\u{:04X}", u32::from(character)))
            }
            _ => safe.push(character),
        }
    }
    Cow::Owned(safe)
}

/// Printable, and cut off with `…` after `max_chars`.
pub fn clipped(text: &str, max_chars: usize) -> String {
    let text = printable(text);
    let end = text.char_indices().nth(max_chars);
    end.map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

/// Safe in the text and the attributes of XML and HTML.
pub fn markup(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
