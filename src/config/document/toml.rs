//! TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue, Error};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{ConfigError, Field, Node, Result, Value, check_limits, spacing_hint, syntax_error};
use crate::config::error::quoted;

pub(super) fn parse(text: &str) -> Result<Node> {
    check_size(text)?;
    let table = DeTable::parse(text).map_err(|error| explain(text, &error))?;
    Ok(Node { offset: 0, end: text.len(), value: convert_table(table.into_inner(), 1)? })
}

/// Applies the limits before any tree is built. The parser bounds brackets and dotted keys apart,
/// and together they still nest deep enough to overflow the stack.
fn check_size(text: &str) -> Result<()> {
    // For each open bracket, the token that closes it and the depth inside it.
    let mut open: Vec<(TokenKind, usize)> = Vec::new();
    let (mut dots, mut values) = (0, 0);
    for token in Source::new(text).lex() {
        let (closer, depth) = open.last().copied().unwrap_or((TokenKind::Eof, 0));
        match token.kind() {
            TokenKind::LeftCurlyBracket => {
                open.push((TokenKind::RightCurlyBracket, depth + dots + 1))
            }
            TokenKind::LeftSquareBracket => {
                open.push((TokenKind::RightSquareBracket, depth + dots + 1))
            }
            kind if kind == closer => drop(open.pop()),
            TokenKind::Comma | TokenKind::Dot => {}
            TokenKind::Newline if open.is_empty() => {}
            _ => continue,
        }
        dots = if token.kind() == TokenKind::Dot { dots + 1 } else { 0 };
        values += 1;
        check_limits(depth + dots, values, token.span().start())?;
    }
    Ok(())
}

/// Quotes the line if it is a server's table header, to name a duplicate. Any other line may
/// hold a secret.
fn explain(text: &str, error: &Error) -> ConfigError {
    let offset = error.span().map_or(0, |span| span.start);
    let line_start = text.get(..offset).and_then(|before| before.rfind('\n')).map_or(0, |i| i + 1);
    let line = text[line_start..].lines().next().unwrap_or_default().trim_start();
    let cause = match line.split_inclusive(']').next() {
        Some(header) if header.starts_with("[mcp_servers.") => {
            format!("{} in {}", error.message(), quoted(header))
        }
        _ => error.message().to_owned(),
    };
    syntax_error("TOML", offset, &(cause + spacing_hint(text)))
}

fn convert_table(table: DeTable<'_>, depth: usize) -> Result<Value> {
    let mut fields = Vec::new();
    for (key, value) in table {
        let offset = key.span().start;
        let node = convert(value, depth + 1)?;
        fields.push(Field { key: key.into_inner().into_owned(), offset, node });
    }
    fields.sort_by_key(|field| field.offset);
    Ok(Value::Map(fields))
}

fn convert(toml: Spanned<DeValue<'_>>, depth: usize) -> Result<Node> {
    let (offset, end) = (toml.span().start, toml.span().end);
    check_limits(depth, 0, offset)?;
    let value = match toml.into_inner() {
        DeValue::String(text) => Value::Quoted(text.into_owned()),
        DeValue::Integer(integer) => {
            let parsed = i128::from_str_radix(integer.as_str(), integer.radix());
            Value::Bare(parsed.map_or_else(|_| integer.to_string(), |number| number.to_string()))
        }
        DeValue::Float(float) => Value::Bare(float.as_str().to_owned()),
        DeValue::Boolean(boolean) => Value::Bare(boolean.to_string()),
        DeValue::Datetime(datetime) => Value::Bare(datetime.to_string()),
        DeValue::Array(items) => {
            let items = items.into_iter().map(|item| convert(item, depth + 1));
            Value::List(items.collect::<Result<_>>()?)
        }
        DeValue::Table(table) => convert_table(table, depth)?,
    };
    Ok(Node { offset, end, value })
}
