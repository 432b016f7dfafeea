//! JSON with comments.

use jsonc_parser::ast::Value as Json;
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseOptions, Scanner, ScannerOptions, parse_to_ast};

use super::{ConfigError, Field, Node, Result, Value, check_limits, syntax_error};

pub(super) fn parse(text: &str) -> Result<Node> {
    check_size(text)?;
    // A missing comma is an error to the file's own host too. With JSON5's escapes, the
    // Windows path "C:\Users" would quietly lose its backslash.
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_extended_string_escapes: false,
        ..ParseOptions::default()
    };
    match parse_to_ast(text, &CollectOptions::default(), &options) {
        Ok(parsed) => Ok(parsed.value.map_or(Node::EMPTY_FILE, convert)),
        Err(error) => Err(explain(text, &error)),
    }
}

/// Applies the limits before any tree is built. Syntax errors are left to the parser.
fn check_size(text: &str) -> Result<()> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut depth, mut values) = (0_usize, 0_usize);
    while let Ok(Some(token)) = scanner.scan() {
        match token {
            Token::OpenBrace | Token::OpenBracket => (depth, values) = (depth + 1, values + 1),
            Token::CloseBrace | Token::CloseBracket => depth = depth.saturating_sub(1),
            Token::Comma => values += 1,
            _ => {}
        }
        check_limits(depth, values, scanner.token_start())?;
    }
    Ok(())
}

fn explain(text: &str, error: &ParseError) -> ConfigError {
    let offset = error.range().start;
    let hint = match (error.kind(), text.get(offset..).and_then(|rest| rest.chars().next())) {
        (ParseErrorKind::String(_), Some('\\')) => r"; write a backslash as \\",
        (_, Some('“' | '”' | '„' | '‘' | '’')) => "; use straight quotes (\")",
        (ParseErrorKind::MultipleRootJsonValues, Some(':')) => {
            "; put the whole file between { and }"
        }
        (_, Some('#')) => "; a comment starts with //",
        _ => "",
    };
    syntax_error("JSON", offset, &format!("{}{hint}", error.kind()))
}

fn convert(json: Json<'_>) -> Node {
    let (offset, end) = (json.start(), json.end());
    let value = match json {
        Json::NullKeyword(_) => Value::Null,
        Json::StringLit(string) => Value::Quoted(string.value.into_owned()),
        Json::NumberLit(number) => Value::Bare(number.value.to_owned()),
        Json::BooleanLit(boolean) => Value::Bare(boolean.value.to_string()),
        Json::Array(array) => Value::List(array.elements.into_iter().map(convert).collect()),
        Json::Object(object) => {
            let fields = object.properties.into_iter().map(|property| Field {
                offset: property.range.start,
                key: property.name.into_string(),
                node: convert(property.value),
            });
            Value::Map(fields.collect())
        }
    };
    Node { offset, end, value }
}
