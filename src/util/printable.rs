//! Keeps outside text from acting on a terminal or forging a line of a log.

/// Escapes control characters, and the marks that reorder text on screen.
pub fn printable(text: String) -> String {
    match text.contains(acts_on_a_terminal) {
        true => escape_with(&text, |character| character.escape_default().collect()),
        false => text,
    }
}

/// Replaces each character that acts on a terminal with its `escaped` form.
pub fn escape_with(text: &str, escaped: fn(char) -> String) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if acts_on_a_terminal(character) {
            shown += &escaped(character);
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The start of `text`, with an ellipsis if it had more than `characters`.
pub(crate) fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A name that nobody knows, for an error. A model may have made it up, at any length.
#[cfg(feature = "runtime")]
pub(crate) fn shortened_name(name: &str) -> String {
    shortened(name, 100)
}

fn acts_on_a_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_other_scripts_are_kept() {
        assert_eq!(printable("é\u{1b}[2J\n\u{202e}語".into()), r"é\u{1b}[2J\n\u{202e}語");
    }

    #[test]
    fn text_is_cut_between_characters() {
        assert_eq!(shortened("語語語", 2), "語語…");
        assert_eq!(shortened("語語", 2), "語語");
    }
}
