//! Looking into raw JSON without building a tree.
//!
//! The functions here find members and items with the `scanner`, which passes over strings with the
//! help of `escapes`. `long_strings` uses the same code to write them. `skim` finds a message's id
//! in a text that is too large or too broken to scan, and `lazy` puts off parsing until a host
//! asks.

pub(super) mod escapes;
pub(super) mod lazy;
pub(super) mod long_strings;
pub(super) mod scanner;
pub(super) mod skim;

use std::{borrow::Cow, fmt};

use memchr::memchr2;
use serde::{
    Deserialize, Deserializer as _,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

use self::scanner::Scanner;

/// The deepest nesting that serde_json reads into a `Value`.
pub(crate) const MAX_DEPTH: usize = 127;

/// A string that is borrowed unless it holds an escape.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Shows `visit` each member of an object. False if `json` is anything but one valid object.
pub(crate) fn for_each_member<'a>(json: &'a str, visit: impl FnMut(&str, &'a RawValue)) -> bool {
    struct Members<F>(F);

    impl<'a, F: FnMut(&str, &'a RawValue)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((Text(key), value)) = map.next_entry()? {
                self.0(&key, value);
            }
            Ok(())
        }
    }

    let mut reader = Deserializer::from_str(json);
    reader.deserialize_map(Members(visit)).and_then(|()| reader.end()).is_ok()
}

/// Shows `visit` each item of an array. False if `json` is no array.
pub(crate) fn for_each_item<'a>(json: &'a RawValue, visit: impl FnMut(&'a RawValue)) -> bool {
    struct Items<F>(F);

    impl<'a, F: FnMut(&'a RawValue)> Visitor<'a> for Items<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
            while let Some(item) = items.next_element()? {
                self.0(item);
            }
            Ok(())
        }
    }

    json.deserialize_seq(Items(visit)).is_ok()
}

/// Shows `visit` each string among the items of an array. False if `json` is no array.
pub(crate) fn for_each_string(json: &RawValue, mut visit: impl FnMut(&str)) -> bool {
    for_each_item(json, |item| parse(item).into_iter().for_each(|Text(text)| visit(&text)))
}

/// The named members of an object. One that is `null` counts as missing.
pub(crate) fn members<'a, const N: usize>(
    object: &'a RawValue,
    keys: [&str; N],
) -> [Option<&'a RawValue>; N] {
    let mut found = [None; N];
    for_each_member(object.get(), |key, value| {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            found[index] = Some(value).filter(|value| !is_null(value));
        }
    });
    found
}

pub(crate) fn member<'a>(object: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    members(object, [key])[0]
}

/// As [`for_each_member`], with each value as it is written and how deeply it is nested. It reads
/// the text once, where making a `RawValue` reads it twice.
pub(crate) fn scan_members<'a>(json: &'a str, visit: &mut dyn FnMut(&str, &'a str, usize)) -> bool {
    let mut scanner = Scanner::new(json);
    let object = scanner
        .object(|scanner, key| scanner.value().map(|value| visit(key, value, scanner.depth)));
    object.is_some() && scanner.peek().is_none()
}

/// As [`members`], from a valid object that is no `RawValue`. Its other members cost far less.
pub(crate) fn members_of_text<'a, const N: usize>(
    object: &'a str,
    keys: [&str; N],
) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    scan_members(object, &mut |key, value, _| {
        if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
            found[index] = unless_null(value);
        }
    });
    found
}

pub(crate) fn member_of_text<'a>(object: &'a str, key: &str) -> Option<&'a RawValue> {
    serde_json::from_str(members_of_text(object, [key])[0]?).ok()
}

pub(crate) fn unless_null(json: &str) -> Option<&str> {
    (json != "null").then_some(json)
}

/// The text of a valid value, if that is a string without a lone surrogate.
pub(crate) fn string_in(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => serde_json::from_str(json).ok(),
    }
}

/// The member at the end of a path through nested objects.
pub(crate) fn member_at<'a>(
    object: &'a RawValue,
    path: &[impl AsRef<str>],
) -> Option<&'a RawValue> {
    path.iter().try_fold(object, |object, key| member(object, key.as_ref()))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

/// A member, if it is there and has the right type.
pub(crate) fn field<'a, T: Deserialize<'a>>(object: &'a RawValue, key: &str) -> Option<T> {
    parse(member(object, key)?)
}

/// A value of our own, which cannot fail to serialise.
pub(crate) fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

pub(crate) fn is_null(json: &RawValue) -> bool {
    json.get() == "null"
}

pub(crate) fn is_object(json: &RawValue) -> bool {
    json.get().starts_with('{')
}

/// The same value on one line. In valid JSON, CR and LF stand only between tokens.
pub(crate) fn one_line(json: &str) -> Cow<'_, str> {
    match memchr2(b'\r', b'\n', json.as_bytes()) {
        None => json.into(),
        Some(_) => json.replace(['\r', '\n'], "").into(),
    }
}

/// A copy that fits on one line.
pub(crate) fn owned_line(json: &RawValue) -> Box<RawValue> {
    match one_line(json.get()) {
        Cow::Borrowed(_) => json.to_owned(),
        Cow::Owned(line) => RawValue::from_string(line).unwrap_or_else(|_| json.to_owned()),
    }
}

/// Whether a host could not turn this into a `Value`, or a reader of ours would run out of stack.
pub(crate) fn is_too_deep(json: &RawValue) -> bool {
    let mut scanner = Scanner::new(json.get());
    json.get().len() > 2 * MAX_DEPTH && scanner.skip().is_some() && scanner.depth > MAX_DEPTH
}

/// Replaces each string, key, number or other word for which `replace` gives a new text. It sees
/// them as they are written, and also works on text that is only nearly JSON.
pub(super) fn replace_tokens(
    json: &str,
    mut replace: impl FnMut(&str) -> Option<String>,
) -> Cow<'_, str> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    let (mut replaced, mut copied, mut at) = (String::new(), 0, 0);
    while let rest @ [first, ..] = &json.as_bytes()[at..] {
        let length = match first {
            b'"' => rest.len() - after_string(&rest[1..]).len(),
            _ => rest.iter().take_while(|byte| is_in_word(byte)).count(),
        };
        if let Some(new) = (length > 0).then(|| replace(&json[at..at + length])).flatten() {
            replaced.extend([&json[copied..at], &new]);
            copied = at + length;
        }
        at += length.max(1);
    }
    if copied == 0 { json.into() } else { (replaced + &json[copied..]).into() }
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn too_deep_means_exactly_what_serde_json_cannot_read() {
        for depth in [1, MAX_DEPTH, MAX_DEPTH + 1, 100_000] {
            let text = format!(r#"{}"[\"[{{"{}"#, "[".repeat(depth), "]".repeat(depth));
            let unreadable = serde_json::from_str::<Value>(&text).is_err();
            assert_eq!(is_too_deep(&RawValue::from_string(text).unwrap()), unreadable, "{depth}");
        }
    }

    #[test]
    fn a_copy_loses_line_breaks_but_not_their_escapes() {
        let json = RawValue::from_string("{\r\n\"a\":\n\"x\\ny\"}".into()).unwrap();
        assert_eq!(owned_line(&json).get(), r#"{"a":"x\ny"}"#);
    }
}
