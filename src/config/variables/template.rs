//! Splits a string into text and references.

/// A reference is a name and perhaps a default. The bound keeps unclosed braces cheap to pass
/// over, and defaults within defaults shallow.
const MAX_REFERENCE_BYTES: usize = 4096;
/// `${A:-${B:-text}}` has two.
const MAX_NESTED_BRACES: usize = 8;

/// The spellings that only some hosts have.
#[derive(Clone, Copy, Default)]
pub(in crate::config) struct Syntax {
    /// `$NAME`
    pub(in crate::config) bare: bool,
    /// `{env:NAME}` and `{file:path}`
    pub(in crate::config) braces: bool,
    /// `${NAME:?message}`, `${NAME:+text}`, `$(command)` and `\$`
    pub(in crate::config) shell: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(in crate::config) enum Token<'a> {
    Text(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// A variable that must not be unset or empty.
    Required(&'a str),
    /// `text`, unless the variable is unset or empty.
    IfSet {
        name: &'a str,
        text: &'a str,
    },
    /// The start of a command whose output belongs here.
    Command,
    Input(&'a str),
    File(&'a str),
}

/// Each token with its source text. What is no whole reference, such as a shell's `${1}`, is text.
pub(in crate::config) fn tokenize(
    text: &str,
    syntax: Syntax,
) -> impl Iterator<Item = (Token<'_>, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?.len_utf8();
        let (token, length) = reference(rest, syntax).unwrap_or_else(|| {
            let length =
                rest[first..].find(['$', '{', '\\']).map_or(rest.len(), |next| first + next);
            (Token::Text(&rest[..length]), length)
        });
        let spelling;
        (spelling, rest) = rest.split_at(length);
        Some((token, spelling))
    })
}

pub(in crate::config) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|character| character.is_alphanumeric() || character == '_')
}

fn reference(text: &str, syntax: Syntax) -> Option<(Token<'_>, usize)> {
    if let Some(found) = syntax.shell.then(|| shell_reference(text)).flatten() {
        return Some(found);
    }
    if text.starts_with("$${") {
        return Some((Token::Text("${"), 3));
    }
    if let Some(rest) = text.strip_prefix("${") {
        let inside = up_to_closing_brace(rest)?;
        return Some((braced(inside)?, inside.len() + 3));
    }
    if let Some(rest) = text.strip_prefix('$').filter(|_| syntax.bare) {
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
        return is_name(name).then_some((Token::Variable { name, default: None }, name.len() + 1));
    }
    if syntax.braces && (text.starts_with("{env:") || text.starts_with("{file:")) {
        let inside = up_to_closing_brace(&text[1..])?;
        return Some((braced(inside)?, inside.len() + 2));
    }
    None
}

fn shell_reference(text: &str) -> Option<(Token<'_>, usize)> {
    match text.get(..2)? {
        r"\$" => return Some((Token::Text("$"), 2)),
        "$(" => return Some((Token::Command, 2)),
        _ => {}
    }
    let inside = up_to_closing_brace(text.strip_prefix("${")?)?;
    let (name, rest) = inside.split_once(':').filter(|(name, _)| is_name(name))?;
    let token = match rest.strip_prefix('+') {
        Some(text) => Token::IfSet { name, text },
        None => rest.starts_with('?').then_some(Token::Required(name))?,
    };
    Some((token, inside.len() + 3))
}

fn up_to_closing_brace(text: &str) -> Option<&str> {
    let mut depth = 1;
    for (index, byte) in text.bytes().enumerate().take(MAX_REFERENCE_BYTES) {
        match byte {
            b'{' if depth == MAX_NESTED_BRACES => return None,
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(&text[..index]),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}

fn braced(inside: &str) -> Option<Token<'_>> {
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name.trim(), Some(default)),
        None => (inside.trim(), None),
    };
    match name.split_once(':') {
        Some(("input", id)) => Some(Token::Input(id.trim())),
        Some(("file", path)) => Some(Token::File(path.trim())),
        Some(("env", name)) => Some(Token::Variable { name: name.trim(), default }),
        // Only an editor knows these. The host's resolver gets the chance to.
        Some(("command" | "config" | "workspaceFolder", _)) => {
            Some(Token::Variable { name, default })
        }
        None if is_name(&name.replace(['-', '.'], "_")) || name == "/" => {
            Some(Token::Variable { name, default })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const ALL: Syntax = Syntax { bare: true, braces: true, shell: true };

    #[test]
    fn what_is_not_a_whole_reference_is_text() {
        for text in ["${1}", "${", "${}", "${A", "$", "$5", "{a}", "${A%.txt}", "${#A}", "{env"] {
            assert!(
                tokenize(text, ALL).all(|(token, _)| matches!(token, Token::Text(_))),
                "{text}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_spellings_add_up_to_the_string(text in r"(\$|\{|\}|:-|:\+|:\?|\(|\\|env:|file:|A|語| ){0,24}") {
            prop_assert_eq!(tokenize(&text, ALL).map(|(_, spelling)| spelling).collect::<String>(), text);
        }
    }
}
