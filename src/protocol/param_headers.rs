//! The parts of a stateless request that HTTP repeats in headers, for gateways to route on.

use base64::{Engine, engine::general_purpose::STANDARD};
use memchr::memmem;
use serde_json::{Value, value::RawValue};

use super::json::{self, scanner::Scanner};

const ANNOTATION: &str = "x-mcp-header";
const BASE64_OPEN: &str = "=?base64?";
const BASE64_CLOSE: &str = "?=";

/// A tool's argument that is repeated in a header.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ParamHeader {
    header: String,
    path: Vec<String>,
}

impl ParamHeader {
    /// Reads the annotations of an input schema, or says which rule one breaks.
    pub fn in_schema(schema: &RawValue) -> Result<Vec<Self>, &'static str> {
        let mut search = Search { path: Vec::new(), found: Ok(Vec::new()) };
        if memmem::find(schema.get().as_bytes(), ANNOTATION.as_bytes()).is_some() {
            if json::is_too_deep(schema) {
                return Err("its schema cannot be read");
            }
            search.schema(&mut Scanner::new(schema.get()), true);
        }
        search.found
    }

    /// The header for one call, unless the argument is missing or `null`.
    pub fn header(&self, arguments: &RawValue) -> Option<(String, String)> {
        let argument = json::member_at(arguments, &self.path);
        let text = match json::parse(argument.filter(|it| !it.get().starts_with(['{', '[']))?)? {
            Value::String(text) => text,
            Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
            value => value.to_string(),
        };
        Some((self.header.clone(), header_value(&text)))
    }
}

#[cfg(feature = "gateway")]
impl ParamHeader {
    pub fn name(&self) -> &str {
        &self.header
    }

    /// Whether a header that was `given`, or its absence, says what the arguments say.
    pub fn agrees_with(&self, given: Option<&[u8]>, arguments: &RawValue) -> bool {
        let expected = self.header(arguments).and_then(|(_, value)| header_text(value.as_bytes()));
        let is_number = || json::member_at(arguments, &self.path).and_then(json::parse::<f64>);
        match (given.map(header_text), expected) {
            (Some(Some(given)), Some(expected)) => {
                given == expected || is_number().is_some_and(|number| given.parse() == Ok(number))
            }
            (given, expected) => given.is_none() && expected.is_none(),
        }
    }
}

/// Undoes [`header_value`]. `None` for a value that it could not have given.
#[cfg(feature = "gateway")]
pub(crate) fn header_text(value: &[u8]) -> Option<String> {
    let value = str::from_utf8(value).ok().filter(|value| value.is_ascii())?;
    match value.strip_prefix(BASE64_OPEN).and_then(|rest| rest.strip_suffix(BASE64_CLOSE)) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

/// The text itself if a header can carry it unchanged, else its base64 form.
pub(crate) fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with(BASE64_OPEN) && text.ends_with(BASE64_CLOSE));
    if is_plain {
        text.to_owned()
    } else {
        format!("{BASE64_OPEN}{}{BASE64_CLOSE}", STANDARD.encode(text))
    }
}

/// One pass over a schema. It recurses, so the schema must not be too deep.
struct Search {
    /// The names of the properties that lead to the present node.
    path: Vec<String>,
    found: Result<Vec<ParamHeader>, &'static str>,
}

impl Search {
    /// Searches the value that comes next. It `is_reachable` if only a chain of `properties` leads to it.
    fn schema(&mut self, scanner: &mut Scanner<'_>, is_reachable: bool) -> Option<()> {
        match scanner.peek()? {
            b'{' => {}
            b'[' => return scanner.array(|item| self.schema(item, false)),
            _ => return scanner.skip(),
        }
        let (mut name, mut kind) = (None, "null");
        scanner.object(|scanner, keyword| match keyword {
            ANNOTATION => scanner.value().map(|value| name = Some(value)),
            "type" => scanner.value().map(|value| kind = value),
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions"
                if scanner.peek()? == b'{' =>
            {
                self.named_schemas(scanner, is_reachable && keyword == "properties")
            }
            // These hold data, in which the annotation's name means nothing.
            "const" | "default" | "enum" | "examples" => scanner.skip(),
            _ => self.schema(scanner, false),
        })?;
        if let (Some(name), Ok(found)) = (name, &mut self.found) {
            match annotated(name, kind, is_reachable.then_some(&self.path), found) {
                Ok(header) => found.push(header),
                Err(problem) => self.found = Err(problem),
            }
        }
        Some(())
    }

    fn named_schemas(&mut self, scanner: &mut Scanner<'_>, is_reachable: bool) -> Option<()> {
        scanner.object(|scanner, name| {
            self.path.push(name.to_owned());
            self.schema(scanner, is_reachable)?;
            self.path.pop().map(drop)
        })
    }
}

fn annotated(
    name: &str,
    kind: &str,
    path: Option<&[String]>,
    earlier: &[ParamHeader],
) -> Result<ParamHeader, &'static str> {
    /// More than any server or proxy would accept in one request.
    const MAX_HEADERS: usize = 256;
    /// Each header keeps a copy of its path.
    const MAX_PATH_BYTES: usize = 4 << 10;
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = json::string_in(name).filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let header = format!("Mcp-Param-{}", name.ok_or("an x-mcp-header is not a header name")?);
    let path =
        path.filter(|path| !path.is_empty()).ok_or("an x-mcp-header is not on a property")?;
    if !is_primitive(kind) {
        return Err("an x-mcp-header is not on a string, an integer or a boolean");
    }
    if path.iter().map(String::len).sum::<usize>() > MAX_PATH_BYTES {
        return Err("an x-mcp-header is on a property whose path is longer than 4 KiB");
    }
    if earlier.len() == MAX_HEADERS {
        return Err("it has more than 256 x-mcp-header annotations");
    }
    if earlier.iter().any(|other| other.header.eq_ignore_ascii_case(&header)) {
        return Err("two x-mcp-header names are the same");
    }
    Ok(ParamHeader { header, path: path.to_vec() })
}

/// Whether `kind` is a primitive type, or a list of them that may have `null` too.
fn is_primitive(kind: &str) -> bool {
    let (mut has_primitive, mut has_other) = (false, false);
    let mut note = |kind| match json::string_in(kind).as_deref() {
        Some("string" | "integer" | "boolean") => has_primitive = true,
        other => has_other |= other != Some("null"),
    };
    if Scanner::new(kind).array(|list| list.value().map(&mut note)).is_none() {
        note(kind);
    }
    has_primitive && !has_other
}

#[cfg(test)]
mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

    fn read(properties: Value) -> Result<Vec<ParamHeader>, &'static str> {
        ParamHeader::in_schema(&to_raw_value(&json!({ "properties": properties })).unwrap())
    }

    #[test]
    fn a_nested_argument_is_mirrored_unless_it_is_null() {
        let inner = json!({ "type": ["integer", "null"], "x-mcp-header": "N" });
        let mirrored = read(json!({ "x-mcp-header": { "properties": { "n": inner } } })).unwrap();
        let header = |n| mirrored[0].header(&json::raw(&json!({ "x-mcp-header": { "n": n } })));
        assert_eq!(header(json!(42.0)), Some(("Mcp-Param-N".into(), "42".into())));
        assert_eq!(header(Value::Null), None);
    }

    #[test]
    fn annotations_that_break_a_rule_are_refused() {
        let string = |name: &str| json!({ "type": "string", "x-mcp-header": name });
        for properties in [
            json!({ "a": string("") }),
            json!({ "a": string("A\r\nB") }),
            json!({ "a": string("A"), "b": string("a") }),
            json!({ "a": { "type": "number", "x-mcp-header": "A" } }),
            json!({ "a": { "items": string("A") } }),
            json!({ "a": { "anyOf": [{ "properties": { "b": string("A") } }] } }),
        ] {
            assert!(read(properties.clone()).is_err(), "{properties}");
        }
    }

    #[test]
    fn a_schema_that_is_too_deep_to_search_is_refused() {
        let text =
            format!("{}{{}}{}", r#"{"x-mcp-header":0,"not":"#.repeat(50_000), "}".repeat(50_000));
        let schema = RawValue::from_string(text).unwrap();
        assert_eq!(ParamHeader::in_schema(&schema), Err("its schema cannot be read"));
    }

    #[test]
    fn unsafe_values_travel_in_base64() {
        assert_eq!(header_value("eu west"), "eu west");
        assert_eq!(header_value(" a"), "=?base64?IGE=?=");
        assert_eq!(header_value("a\nb"), "=?base64?YQpi?=");
        assert_eq!(header_value("=?base64??="), "=?base64?PT9iYXNlNjQ/Pz0=?=");
    }
}
