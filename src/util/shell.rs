//! Splits a script by the rules that sh, cmd and PowerShell share.
//!
//! A crate for sh would not do: it takes the backslashes out of a Windows path, and gives copies of
//! the words, where we have to find a secret's place in the script.

/// The words of each command, as parts of `script`, with their quotes.
pub(crate) fn commands(script: &str) -> impl Iterator<Item = Vec<&str>> {
    let commands = split_outside_quotes(script, |character| ";&|<>()\n".contains(character));
    commands.map(|command| split_outside_quotes(command, char::is_whitespace).collect())
}

/// Where a word of [`commands`] lies in its `script`.
pub(crate) fn range_of(word: &str, script: &str) -> std::ops::Range<usize> {
    let start = word.as_ptr().addr() - script.as_ptr().addr();
    start..start + word.len()
}

/// A word as the program gets it.
pub(crate) fn without_quotes(word: &str) -> String {
    let mut quotes = Quotes::default();
    word.chars().filter(|character| !quotes.toggles_at(*character)).collect()
}

fn split_outside_quotes(text: &str, at: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quotes = Quotes::default();
    let parts = text.split(move |it| !quotes.toggles_at(it) && quotes.0.is_none() && at(it));
    parts.filter(|part| !part.is_empty())
}

/// The quote that is open, if any.
#[derive(Default)]
struct Quotes(Option<char>);

impl Quotes {
    fn toggles_at(&mut self, character: char) -> bool {
        let toggles = self.0.map_or(matches!(character, '"' | '\''), |open| open == character);
        if toggles {
            self.0 = self.0.xor(Some(character));
        }
        toggles
    }
}
