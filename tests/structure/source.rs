//! Reads the crate's source as text: its files, and the paths that each one names.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files at or below `path`, without unit tests and the checks that they share with the fuzzer.
pub fn files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if ["tests", "tests.rs", "checks"].iter().any(|name| path.ends_with(name)) => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// A file without its comments and its unit tests.
pub fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// Every path that follows `prefix`, with `{…}` groups multiplied out.
pub fn paths_after(prefix: &str, code: &str) -> Vec<Vec<String>> {
    let continues_a_path = |before: &str| before.ends_with(|c| is_name(c) || c == ':');
    let starts = code.match_indices(prefix).filter(|(at, _)| !continues_a_path(&code[..*at]));
    starts.flat_map(|(at, _)| read_tree(&mut &code[at + prefix.len()..])).collect()
}

fn is_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn read_tree(text: &mut &str) -> Vec<Vec<String>> {
    *text = text.trim_start();
    if text.starts_with('{') {
        let mut paths = Vec::new();
        while !text.starts_with('}') {
            *text = &text[1..];
            paths.extend(read_tree(text));
            *text = text.trim_start_matches(|c| c != ',' && c != '}');
        }
        *text = &text[1..];
        return paths;
    }
    let name;
    (name, *text) = text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()));
    let tails = match text.strip_prefix("::") {
        _ if name.is_empty() => return Vec::new(),
        Some(rest) if !rest.starts_with(['<', '*']) => {
            *text = rest;
            read_tree(text)
        }
        _ => vec![Vec::new()],
    };
    tails.into_iter().map(|tail| [vec![name.to_owned()], tail].concat()).collect()
}

#[test]
fn paths_are_found_inside_nested_groups() {
    let code = "use crate::{a::{b, c as x},\n d,};\ncrate::e::f::<T>(g, h); my_crate::i";
    let paths: Vec<_> = paths_after("crate::", code).iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["a::b", "a::c", "d", "e::f"]);
}
