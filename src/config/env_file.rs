//! The `NAME=value` files that `envFile` names, and that some hosts load by themselves.

#[derive(Debug, Default, PartialEq)]
pub(super) struct EnvFile {
    pub(super) variables: Vec<(String, String)>,
    /// The numbers of the lines that are neither an assignment nor a comment.
    #[cfg_attr(not(feature = "stdio"), allow(dead_code))]
    pub(super) odd_lines: Vec<usize>,
}

/// Values are literal: a `$` in a password stays as it is.
///
/// With `lenient`, `NAME: value` is an assignment too, and a stray quote is part of its value.
pub(super) fn parse(text: &str, lenient: bool) -> EnvFile {
    let mut file = EnvFile::default();
    let (mut rest, mut line_number) = (text, 1);
    while !rest.is_empty() {
        let start = rest.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
        let (line, mut after) = first_line(start);
        if !line.is_empty() && !line.starts_with('#') {
            match assignment(start).or_else(|| loose_assignment(start).filter(|_| lenient)) {
                Some((name, value, after_value)) => {
                    file.variables.push((name.to_owned(), value));
                    after = after_value;
                }
                None => file.odd_lines.push(line_number),
            }
        }
        line_number += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    file
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name, the value, and the text after them.
fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, value) = name_and_rest(text, &['='])?;
    let (value, after) = value_of(value)?;
    Some((name, value, after))
}

fn loose_assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, value) = name_and_rest(text, &['=', ':'])?;
    let (value, after) = value_of(value).unwrap_or_else(|| unquoted(value));
    Some((name, value, after))
}

fn name_and_rest<'a>(text: &'a str, separators: &[char]) -> Option<(&'a str, &'a str)> {
    let text = text.strip_prefix("export ").unwrap_or(text);
    let separator = first_line(text).0.find(separators)?;
    let name = text[..separator].trim();
    let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
    is_name.then(|| (name, &text[separator + 1..]))
}

fn value_of(text: &str) -> Option<(String, &str)> {
    let trimmed = text.trim_start_matches([' ', '\t']);
    match trimmed.chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(&trimmed[1..], quote),
        _ => Some(unquoted(text)),
    }
}

fn unquoted(text: &str) -> (String, &str) {
    let (line, after) = first_line(text);
    let comment = [" #", "\t#"].iter().filter_map(|start| line.find(start)).min();
    (line[..comment.unwrap_or(line.len())].trim().to_owned(), after)
}

/// Only double quotes know escapes, and only `\n`, `\r`, `\"` and `\\`.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            end if end == quote => break,
            '\\' if quote == '"' => match characters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                same @ ('"' | '\\') => value.push(same),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    let (tail, after) = first_line(characters.as_str());
    let tail = tail.trim();
    (tail.is_empty() || tail.starts_with('#')).then_some((value, after))
}

#[cfg(test)]
mod tests {
    use super::{EnvFile, parse};

    fn file(variables: &[(&str, &str)], odd_lines: &[usize]) -> EnvFile {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        EnvFile { variables: variables.collect(), odd_lines: odd_lines.into() }
    }

    #[test]
    fn quotes_comments_and_export_are_understood() {
        let text = "# top\n\nexport A=1\nB = two words # note\nC='x # $y'\nD=\"l1\\nl2\n\\\"l3\" # n\nE=\nF=a#b=c";
        let expected = [
            ("A", "1"),
            ("B", "two words"),
            ("C", "x # $y"),
            ("D", "l1\nl2\n\"l3"),
            ("E", ""),
            ("F", "a#b=c"),
        ];
        assert_eq!(parse(text, false), file(&expected, &[]));
        assert_eq!(parse(text, true), file(&expected, &[]));
    }

    #[test]
    fn a_line_that_assigns_nothing_is_given_by_number() {
        assert_eq!(parse("A='1\n2'\n\njust words\nB=2", false).odd_lines, [4]);
        assert_eq!(parse("A=1\nB=\"never closed\n", false).odd_lines, [2]);
        assert_eq!(parse("A='x' y\nB: 2", false).odd_lines, [1, 2]);
    }

    #[test]
    fn a_lenient_reading_takes_colons_and_stray_quotes() {
        let text = "[db]\nURL: 'http://a/?b=c'\nB=\"open\n  source ./more\nC=\"3\"";
        let expected = [("URL", "http://a/?b=c"), ("B", "\"open"), ("C", "3")];
        assert_eq!(parse(text, true), file(&expected, &[1, 4]));
    }
}
