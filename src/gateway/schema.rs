//! Keeps one server's malformed tool from costing a host the whole list.
//!
//! The TypeScript SDK checks the shape of every tool in `tools/list`, and its version 1 also compiles every
//! `outputSchema`. One failure fails the list. A tool works without its optional members, so we drop those in doubt.
//! It needs its `inputSchema`, so we mend that, but only at the root: the SDK looks no deeper.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::protocol::json::{is_object, parse, raw};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

/// The longest JSON Pointer to a subschema. This bounds our recursion too.
const MAX_POINTER_BYTES: usize = 1024;

/// The host's compiler recurses into each target of a `$ref`, and a chain of a few hundred exhausts its stack.
const MAX_REF_TARGETS: usize = 100;

/// A `oneOf` of a few thousand subschemas exhausts it too.
const MAX_SUBSCHEMAS: usize = 1000;

/// A JSON object whose members keep their text, so that no number is rounded.
type Object<'a> = BTreeMap<String, &'a RawValue>;

/// Returns `tool` mended, or `None` if it needs no mending. `is_stateless` says that the host speaks 2026-07-28.
///
/// An error ends the sentence "the tool is left out because ...".
pub(super) fn for_strict_hosts(
    tool: &RawValue,
    is_stateless: bool,
) -> Result<Option<Box<RawValue>>, &'static str> {
    let original = object(tool).ok_or("it is not a JSON object")?;
    original
        .get("name")
        .filter(|it| is_string(it))
        .ok_or("its `name` is missing or not a string")?;
    let input = input_schema(original.get("inputSchema").unwrap_or(&RawValue::NULL), is_stateless)?;
    let output = original.get("outputSchema").and_then(|it| output_schema(it, is_stateless));
    let annotations = original.get("annotations").and_then(|it| annotations(it));

    let mut members = original.clone();
    members.retain(|key, value| match key.as_str() {
        "title" | "description" => is_string(value),
        "icons" => array(value).is_some_and(|icons| icons.into_iter().all(is_icon)),
        "execution" => object(value).is_some_and(|it| {
            it.get("taskSupport")
                .is_none_or(|it| is_one_of(it, &["forbidden", "optional", "required"]))
        }),
        "_meta" => is_object(value),
        _ => true,
    });
    set(&mut members, "inputSchema", Some(&input));
    set(&mut members, "outputSchema", output.as_deref());
    set(&mut members, "annotations", annotations.as_deref());
    Ok(Some(rebuilt(tool, &original, &members)).filter(|it| it.get() != tool.get()))
}

/// Drops a malformed hint, and keeps the others.
fn annotations(value: &RawValue) -> Option<Box<RawValue>> {
    let original = object(value)?;
    let mut members = original.clone();
    members.retain(|key, value| match key.as_str() {
        "title" => is_string(value),
        "readOnlyHint" | "destructiveHint" | "idempotentHint" | "openWorldHint" => {
            is_boolean(value)
        }
        _ => true,
    });
    Some(rebuilt(value, &original, &members))
}

fn is_icon(value: &RawValue) -> bool {
    let fits = |(key, value): (&String, &&RawValue)| match key.as_str() {
        "src" | "mimeType" => is_string(value),
        "sizes" => is_strings(value),
        "theme" => is_one_of(value, &["dark", "light"]),
        _ => true,
    };
    object(value).is_some_and(|icon| icon.contains_key("src") && icon.iter().all(fits))
}

fn input_schema(schema: &RawValue, is_stateless: bool) -> Result<Box<RawValue>, &'static str> {
    let original = object_or_empty(schema).ok_or("its `inputSchema` is not a JSON object")?;
    let mut members = original.clone();
    members.retain(|key, value| key != "$schema" || is_string(value));

    // Arguments are always an object, so a `type` that allows one may as well require it.
    let declared = original.get("type").copied().unwrap_or(RawValue::NULL);
    let is_object_type =
        |name: &RawValue| string(name).is_some_and(|it| it.eq_ignore_ascii_case("object"));
    if declared.get() != "null" && !one_or_many(declared).into_iter().any(is_object_type) {
        return Err("the `type` of its `inputSchema` is not `object`");
    }
    if !is_one_of(declared, &["object"]) {
        set(&mut members, "type", Some(literal(r#""object""#)));
    }
    if is_stateless {
        return Ok(rebuilt(schema, &original, &members));
    }

    let properties = original.get("properties").map(|it| {
        properties(it).ok_or("the `properties` of its `inputSchema` are not an object of schemas")
    });
    let properties = properties.transpose()?;
    let required = match original.get("required").copied() {
        Some(names) if is_strings(names) => Some(names.to_owned()),
        Some(name) if is_string(name) => Some(raw(&[name])),
        // Draft 3 says with a boolean whether the value itself must be present.
        Some(other) if !matches!(other.get(), "null" | "true" | "false" | "{}") => {
            return Err("the `required` of its `inputSchema` is not an array of names");
        }
        _ => None,
    };
    set(&mut members, "properties", properties.as_deref());
    set(&mut members, "required", required.as_deref());
    Ok(rebuilt(schema, &original, &members))
}

/// Before 2026-07-28, the schema of each property at the root must be written as an object.
fn properties(value: &RawValue) -> Option<Box<RawValue>> {
    let original = object_or_empty(value).filter(|_| !is_boolean(value))?;
    let mend = |schema: &RawValue| match schema.get() {
        "false" => Some(literal(r#"{"not":{}}"#).to_owned()),
        _ if is_one_of(schema, &TYPES) => Some(raw(&BTreeMap::from([("type", schema)]))),
        _ if object_or_empty(schema).is_some() => Some(literal("{}").to_owned()),
        // An array is no schema, but the SDK lists it, so the tool is of use as it is.
        _ => array(schema).map(|_| schema.to_owned()),
    };
    let malformed = original.iter().filter(|(_, schema)| !is_object(schema));
    let mended: Vec<_> =
        malformed.map(|(name, schema)| Some((name, mend(schema)?))).collect::<Option<_>>()?;
    let mut members = original.clone();
    members.extend(mended.iter().map(|(name, schema)| ((*name).clone(), &**schema)));
    Some(rebuilt(value, &original, &members))
}

fn output_schema(schema: &RawValue, is_stateless: bool) -> Option<Box<RawValue>> {
    let original = object(schema)?;
    let mut members = original.clone();
    // The SDK caches validators by `$id`, so one server's schema could judge another's results.
    members.remove("$id");
    let schema = rebuilt(schema, &original, &members);
    if !compiles(&schema, members.get("$schema").copied()) {
        return None;
    }
    if is_stateless {
        return Some(schema);
    }
    // Unlike arguments, a result may be other than an object, so we do not guess a missing `type`.
    members.get("type").filter(|it| is_one_of(it, &["object"]))?;
    input_schema(&schema, is_stateless).ok()
}

/// Whether the SDK's validator is known to compile `schema`. Rare features of JSON Schema get a no.
fn compiles(schema: &RawValue, dialect: Option<&RawValue>) -> bool {
    let uri = dialect.map(|it| string(it).unwrap_or_default().replacen("https:", "http:", 1));
    let allows_tuples = match uri.as_deref().map(|it| it.strip_suffix('#').unwrap_or(it)) {
        None | Some("http://json-schema.org/draft/2020-12/schema") => false,
        Some(
            "http://json-schema.org/draft/2019-09/schema"
            | "http://json-schema.org/draft-07/schema"
            | "http://json-schema.org/draft-06/schema",
        ) => true,
        Some(_) => return false,
    };
    let mut walk = Walk { allows_tuples, refs: BTreeMap::new() };
    if !walk.schema(schema, "#") {
        return false;
    }
    let targets: BTreeSet<_> = walk.refs.values().flatten().collect();
    targets.len() <= MAX_REF_TARGETS && targets.into_iter().all(|it| walk.resolves(it))
}

/// One pass over a schema and its subschemas. It notes each `$ref` without following it.
struct Walk {
    /// Whether `items` may be an array, as it could before 2020-12.
    allows_tuples: bool,
    /// The JSON Pointer of every subschema, with its `$ref` if it has one.
    refs: BTreeMap<String, Option<String>>,
}

impl Walk {
    fn schema(&mut self, schema: &RawValue, at: &str) -> bool {
        if at.len() > MAX_POINTER_BYTES || self.refs.len() >= MAX_SUBSCHEMAS {
            return false;
        }
        let Some(members) = object(schema).or_else(|| is_boolean(schema).then(Object::new)) else {
            return false;
        };
        self.refs.insert(at.to_owned(), members.get("$ref").and_then(|it| string(it)));
        members
            .iter()
            .all(|(key, value)| self.keyword(key, value, &members, &format!("{at}/{key}")))
    }

    fn keyword(&mut self, key: &str, value: &RawValue, siblings: &Object, at: &str) -> bool {
        match key {
            "items" if self.allows_tuples && !is_object(value) && !is_boolean(value) => {
                self.list(value, at)
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => self.list(value, at),
            "items" | "additionalItems" | "unevaluatedItems" | "contains" | "not" | "if"
            | "then" | "else" => self.schema(value, at),
            "additionalProperties" | "unevaluatedProperties" | "propertyNames" => {
                self.schema(value, at)
            }
            "properties" | "patternProperties" | "$defs" | "definitions" | "dependentSchemas"
            | "dependencies" => object(value)
                .is_some_and(|it| it.iter().all(|(name, value)| self.entry(key, name, value, at))),
            _ => is_valid_keyword(key, value, siblings),
        }
    }

    fn list(&mut self, value: &RawValue, at: &str) -> bool {
        let schemas = array(value).unwrap_or_default();
        !schemas.is_empty()
            && schemas
                .iter()
                .enumerate()
                .all(|(index, it)| self.schema(it, &format!("{at}/{index}")))
    }

    fn entry(&mut self, key: &str, name: &str, value: &RawValue, at: &str) -> bool {
        match key {
            "dependencies" if is_strings(value) => true,
            "patternProperties" if !is_portable_pattern(name) => false,
            "$defs" | "dependentSchemas" if name == "$id" => false,
            _ => {
                self.schema(value, &format!("{at}/{}", name.replace('~', "~0").replace('/', "~1")))
            }
        }
    }

    /// Whether a chain of references ends at a subschema, rather than dangling or going round.
    fn resolves(&self, target: &str) -> bool {
        let chain =
            std::iter::successors(self.refs.get(target), |next| self.refs.get(next.as_ref()?));
        chain.take(MAX_REF_TARGETS).any(Option::is_none)
    }
}

/// Checks a keyword that holds no subschema.
fn is_valid_keyword(key: &str, value: &RawValue, siblings: &Object) -> bool {
    let text = value.get();
    match key {
        "type" => one_or_many(value).iter().all(|it| is_one_of(it, &TYPES)),
        "nullable" => siblings.get("type").map(|it| one_or_many(it)).is_some_and(|types| {
            let allows_null = types.iter().any(|it| is_one_of(it, &["null"]));
            !types.is_empty() && (text == "true" || text == "false" && !allows_null)
        }),
        "required" => is_strings(value),
        "dependentRequired" => object(value).is_some_and(|it| it.into_values().all(is_strings)),
        "enum" => array(value).is_some_and(|it| !it.is_empty()),
        "pattern" => string(value).is_some_and(|it| is_portable_pattern(&it)),
        "uniqueItems" => is_boolean(value),
        "format" | "$schema" | "$comment" => is_string(value),
        // We compare pointers as text, which is sound only if decoding the URI would not change them.
        "$ref" => string(value)
            .is_some_and(|it| it.rfind('#') == Some(0) && !it.contains(['%', '\t', '\n', '\r'])),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
        | "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
        | "minProperties" | "maxProperties" => text.parse::<f64>().is_ok(),
        "const" | "default" | "examples" => true,
        "id"
        | "formatMinimum"
        | "formatMaximum"
        | "formatExclusiveMinimum"
        | "formatExclusiveMaximum" => false,
        // `$id`, `$anchor` and their kin can clash, and the validator looks for them even inside unknown keywords.
        _ => {
            !(key.starts_with('$')
                || !is_string(value) && (text.contains("\"$") || text.contains("\\u0024")))
        }
    }
}

/// Whether `pattern` keeps to a common subset of what JavaScript accepts with the `u` flag.
fn is_portable_pattern(pattern: &str) -> bool {
    // For each open group, whether a quantifier may follow it. None may follow a lookaround.
    let mut groups = Vec::new();
    let (mut rest, mut can_repeat) = (pattern, false);
    while let Some(next) = take_char(&mut rest) {
        let step = match next {
            '(' => {
                let is_lookaround = ["?=", "?!", "?<=", "?<!"].iter().any(|it| take(&mut rest, it));
                groups.push(!is_lookaround);
                if !is_lookaround {
                    take(&mut rest, "?:");
                }
                Some(false)
            }
            ')' => groups.pop(),
            '*' | '+' | '?' | '{' => {
                let is_valid = can_repeat && (next != '{' || take_bounds(&mut rest).is_some());
                take(&mut rest, "?");
                is_valid.then_some(false)
            }
            '^' | '$' | '|' => Some(false),
            '\\' if take(&mut rest, "b") || take(&mut rest, "B") => Some(false),
            '\\' => take_escape(&mut rest).map(|_| true),
            '[' => take_class(&mut rest).map(|()| true),
            ']' | '}' => None,
            _ => Some(true),
        };
        let Some(is_atom) = step else { return false };
        can_repeat = is_atom;
    }
    groups.is_empty()
}

/// Reads what follows `{`.
fn take_bounds(rest: &mut &str) -> Option<()> {
    let (bounds, after) = rest.split_once('}').filter(|(bounds, _)| !bounds.contains('+'))?;
    *rest = after;
    let (min, max) = bounds.split_once(',').unwrap_or((bounds, ""));
    let min: u32 = min.parse().ok()?;
    (max.is_empty() || min <= max.parse().ok()?).then_some(())
}

/// Reads what follows `[`.
fn take_class(rest: &mut &str) -> Option<()> {
    let take_member = |rest: &mut &str| match take_char(rest)? {
        '\\' if take(rest, "-") => Some(Some('-')),
        '\\' => take_escape(rest),
        other => Some(Some(other)),
    };
    take(rest, "^");
    while !take(rest, "]") {
        let first = take_member(rest)?;
        if !rest.starts_with("-]") && take(rest, "-") && first? > take_member(rest)?? {
            return None;
        }
    }
    Some(())
}

/// Reads what follows `\`. The inner `None` is a class such as `\d`, which cannot bound a range.
fn take_escape(rest: &mut &str) -> Option<Option<char>> {
    match take_char(rest)? {
        'd' | 'D' | 's' | 'S' | 'w' | 'W' => Some(None),
        'p' | 'P' => ["{L}", "{Ll}", "{Lu}", "{M}", "{N}", "{P}"]
            .iter()
            .any(|it| take(rest, it))
            .then_some(None),
        'n' => Some(Some('\n')),
        'r' => Some(Some('\r')),
        't' => Some(Some('\t')),
        kind @ ('x' | 'u') => {
            let (hex, after) = rest.split_at_checked(if kind == 'x' { 2 } else { 4 })?;
            *rest = after;
            char::from_u32(u32::from_str_radix(hex, 16).ok().filter(|_| !hex.starts_with('+'))?)
                .map(Some)
        }
        other => r"^$\.*+?()[]{}|/".contains(other).then_some(Some(other)),
    }
}

fn take(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|after| *rest = after).is_some()
}

fn take_char(rest: &mut &str) -> Option<char> {
    rest.chars().next().inspect(|it| *rest = &rest[it.len_utf8()..])
}

/// Writes `members` as JSON, or returns the text of `value` if they are still its `original` members.
fn rebuilt(value: &RawValue, original: &Object, members: &Object) -> Box<RawValue> {
    let is_same = original.keys().eq(members.keys())
        && original.values().map(|it| it.get()).eq(members.values().map(|it| it.get()));
    if is_same && is_object(value) { value.to_owned() } else { raw(members) }
}

fn set<'a>(members: &mut Object<'a>, key: &str, value: Option<&'a RawValue>) {
    match value {
        Some(value) => members.insert(key.to_owned(), value),
        None => members.remove(key),
    };
}

fn literal(json: &str) -> &RawValue {
    serde_json::from_str(json).unwrap_or(RawValue::NULL)
}

fn object(value: &RawValue) -> Option<Object<'_>> {
    parse(value)
}

/// Also reads what servers write for a schema that says nothing. PHP writes an empty map as `[]`.
fn object_or_empty(value: &RawValue) -> Option<Object<'_>> {
    let is_empty =
        || matches!(value.get(), "null" | "true") || array(value).is_some_and(|it| it.is_empty());
    object(value).or_else(|| is_empty().then(Object::new))
}

fn array(value: &RawValue) -> Option<Vec<&RawValue>> {
    parse(value)
}

fn one_or_many(value: &RawValue) -> Vec<&RawValue> {
    array(value).unwrap_or_else(|| vec![value])
}

fn string(value: &RawValue) -> Option<String> {
    parse(value)
}

fn is_string(value: &RawValue) -> bool {
    value.get().starts_with('"')
}

fn is_boolean(value: &RawValue) -> bool {
    matches!(value.get(), "true" | "false")
}

fn is_strings(value: &RawValue) -> bool {
    array(value).is_some_and(|it| it.into_iter().all(is_string))
}

fn is_one_of(value: &RawValue, names: &[&str]) -> bool {
    string(value).is_some_and(|it| names.contains(&it.as_str()))
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::{Value, json};

    use super::*;

    #[derive(Clone, Copy)]
    enum Outcome {
        Kept,
        Dropped,
        Mended(&'static str),
        LeftOut,
    }
    use Outcome::*;

    const ANY: Outcome = Mended(r#"{"type":"object"}"#);

    /// A member of a tool, its value, and what becomes of it for a handshake host and for a stateless host.
    #[rustfmt::skip]
    const CASES: &[(&str, &str, Outcome, Outcome)] = &[
        ("name", "7", LeftOut, LeftOut),
        ("title", "null", Dropped, Dropped),
        ("description", r#""half of a pair: \ud83d""#, Kept, Kept),
        ("icons", r#"[{"src":"a.png","sizes":["any"],"theme":"dark"}]"#, Kept, Kept),
        ("icons", r#"[{"theme":"dark"}]"#, Dropped, Dropped),
        ("execution", r#"{"taskSupport":"always"}"#, Dropped, Dropped),
        ("_meta", "[]", Dropped, Dropped),
        ("unknown", "null", Kept, Kept),
        ("annotations", r#"{"title":null,"x":1}"#, Mended(r#"{"x":1}"#), Mended(r#"{"x":1}"#)),
        ("inputSchema", r##"{ "type": "object", "$ref": "#/gone", "maximum": 1e999 }"##, Kept, Kept),
        ("inputSchema", "null", ANY, ANY),
        ("inputSchema", "[]", ANY, ANY),
        ("inputSchema", r#"{"$schema":null,"type":["null","Object"]}"#, ANY, ANY),
        ("inputSchema", r#"{"type":"string"}"#, LeftOut, LeftOut),
        ("inputSchema", "false", LeftOut, LeftOut),
        ("inputSchema", r#"{"type":"object","required":true}"#, ANY, Kept),
        ("inputSchema", r#"{"type":"object","required":"a"}"#, Mended(r#"{"required":["a"],"type":"object"}"#), Kept),
        ("inputSchema", r#"{"type":"object","required":[1]}"#, LeftOut, Kept),
        ("inputSchema", r#"{"type":"object","properties":{"a":1}}"#, LeftOut, Kept),
        ("inputSchema", r#"{"type":"object","properties":{"a":true,"b":false,"c":"null"}}"#,
            Mended(r#"{"properties":{"a":{},"b":{"not":{}},"c":{"type":"null"}},"type":"object"}"#), Kept),
        ("inputSchema", r#"{"type":"object","properties":{"a":null,"b":{"const": 123456789012345678901}}}"#,
            Mended(r#"{"properties":{"a":{},"b":{"const": 123456789012345678901}},"type":"object"}"#), Kept),
        ("outputSchema", "null", Dropped, Dropped),
        ("outputSchema", r#"{"type":"array"}"#, Dropped, Kept),
        ("outputSchema", r#"{"type":"object","$id":"urn:example:a"}"#, ANY, ANY),
        ("outputSchema", r#"{"type":"object","properties":{"$id":{},"id":{"default":{"$id":1}}}}"#, Kept, Kept),
        ("outputSchema", r##"{"type":"object","$ref":"#/$defs/~1","$defs":{"/":{"items":{"$ref":"#"}}}}"##, Kept, Kept),
        ("outputSchema", r##"{"type":"object","$ref":"#/not","not":{"$ref":"#/not"}}"##, Dropped, Dropped),
        ("outputSchema", r##"{"type":"object","$ref":"#/gone"}"##, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","$ref":"other.json"}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","$schema":"urn:example:dialect"}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","x":{"$anchor":"1"}}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","anyOf":[{"type":"int"}]}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","not":{"nullable":true}}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","patternProperties":{"(":{}}}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","items":[{}]}"#, Dropped, Dropped),
        ("outputSchema", r#"{"type":"object","items":[{}],"$schema":"http://json-schema.org/draft-07/schema#"}"#,
            Kept, Kept),
    ];

    /// Names that the rules read, so that arbitrary JSON reaches them.
    const WORDS: &str = "type object string properties required items anyOf not $defs $ref $id # #/not #/items \
        pattern nullable title readOnlyHint src taskSupport";

    fn outcome(tool: &str, is_stateless: bool) -> Result<Option<String>, &'static str> {
        let tool = serde_json::from_str(tool).unwrap();
        for_strict_hosts(tool, is_stateless).map(|it| it.map(|it| it.get().to_owned()))
    }

    /// A sound tool, with `key` set to `value` or absent.
    fn tool_with(key: &str, value: Option<&str>) -> String {
        let mut members =
            BTreeMap::from([("name", r#""a""#), ("inputSchema", r#"{"type":"object"}"#)]);
        members.extend(value.map(|value| (key, value)));
        let members: Vec<_> =
            members.iter().map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
        format!("{{{}}}", members.join(","))
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let word = || select(WORDS.split(' ').map(String::from).collect::<Vec<_>>());
        let leaf = prop_oneof![
            select(vec![json!(null), json!(true), json!(false), json!(1)]),
            word().prop_map_into()
        ];
        leaf.prop_recursive(4, 32, 4, move |inner| {
            prop_oneof![
                1 => collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                3 => collection::vec((word(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    #[test]
    fn a_defect_costs_no_more_of_the_tool_than_it_must() {
        for &(key, value, handshake, stateless) in CASES {
            for (is_stateless, expected) in [(false, handshake), (true, stateless)] {
                let expected = match expected {
                    Kept => Some(None),
                    Dropped => Some(Some(tool_with(key, None))),
                    Mended(value) => Some(Some(tool_with(key, Some(value)))),
                    LeftOut => None,
                };
                let actual = outcome(&tool_with(key, Some(value)), is_stateless).ok();
                assert_eq!(actual, expected, "{key}: {value}, stateless: {is_stateless}");
            }
        }
    }

    #[test]
    fn common_patterns_pass_and_those_that_javascript_refuses_do_not() {
        for pattern in [
            r"^(?!\.)[\w.+\-]+@(?:[a-z0-9-]+\.)+\p{L}{2,}$",
            r"\b\d{1,3}?|[^\x00-\u001f]",
            "é(a|)*",
        ] {
            assert!(is_portable_pattern(pattern), "{pattern}");
        }
        for pattern in
            r"( ) [a ] a{ a{2,1} a++ ^* (?i)a (?P<a>b) (?=a)* \- \Z \1 [z-a] [\w-.] \xé".split(' ')
        {
            assert!(!is_portable_pattern(pattern), "{pattern}");
        }
    }

    #[test]
    fn an_output_schema_too_large_to_compile_is_dropped() {
        let nested = format!(r#"{}{{}}{}"#, r#"{"if":"#.repeat(1000), "}".repeat(1000));
        let link = |n: usize| {
            (n.to_string(), json!({"items": {"$ref": format!("#/$defs/{}", (n + 1) % 400)}}))
        };
        let chained =
            json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..400).map(link))}).to_string();
        let wide = json!({"oneOf": vec![json!({"const": 1}); 3000]}).to_string();
        for schema in [nested, chained, wide] {
            assert_eq!(
                outcome(&tool_with("outputSchema", Some(&schema)), true),
                Ok(Some(tool_with("", None)))
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_mended_tool_needs_no_more_mending(value in any_json(), is_stateless: bool) {
            for key in ["inputSchema", "outputSchema", "annotations", "icons", "execution"] {
                if let Ok(Some(mended)) = outcome(&tool_with(key, Some(&value.to_string())), is_stateless) {
                    prop_assert_eq!(outcome(&mended, is_stateless), Ok(None));
                }
            }
        }

        #[test]
        fn no_json_and_no_pattern_causes_a_panic(value in any_json(), pattern in r"[\\\[\](){}?*^,xup1é-]{0,12}") {
            let _ = outcome(&value.to_string(), false);
            let _ = outcome(&tool_with("outputSchema", Some(&json!({"pattern": pattern}).to_string())), true);
        }
    }
}
