//! Quotes text for the shell, so that a user can paste the commands that reports suggest.

/// `text` as one word of a shell.
pub fn word(text: &str) -> String {
    let is_plain =
        |character: char| character.is_alphanumeric() || "_-./:@%+=,".contains(character);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
