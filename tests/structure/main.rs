//! Holds the source to the layers that docs/architecture.md draws.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The modules in the first column of the table of layers, from the top down.
fn layers() -> Vec<Vec<String>> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Module")).skip(2);
    let cells = rows.map_while(|row| row.split('|').nth(1));
    cells.map(|cell| cell.split('`').skip(1).step_by(2).map(String::from).collect()).collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.ends_with("tests") || path.ends_with("tests.rs") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// A file without its comments and its unit tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that starts with `crate::`.
fn imports(code: &str) -> Vec<&str> {
    let name = |text: &'_ str| text.find(|c: char| !c.is_alphanumeric() && c != '_');
    let mut names = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(at + 1),
                _ => {}
            }
        }
        let items = starts.into_iter().map(|start| path[start..].trim_start());
        names.extend(items.map(|item| &item[..name(item).unwrap_or(item.len())]));
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_are_found_inside_nested_groups() {
    assert_eq!(imports("use crate::{a::{b, c},\n d,};\ncrate::e::f(g, h)"), ["a", "d", "e"]);
}

#[test]
fn imports_point_down() {
    let layers = layers();
    let depth = |module: &str| layers.iter().position(|layer| layer.iter().any(|it| it == module));
    let mut upward = Vec::new();
    for entry in fs::read_dir(root().join("src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if module == "lib" {
            continue;
        }
        let own = depth(module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        for file in sources(&path).into_iter().filter(|_| module != "bin") {
            let code = code(&file);
            let is_below = |name: &&str| *name == module || depth(name).is_some_and(|it| it > own);
            let wrong = imports(&code).into_iter().filter(|name| !is_below(name));
            upward.extend(wrong.map(|name| format!("{} imports {name}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_pure_layers_read_no_clock_and_draw_no_random_numbers() {
    for module in ["states", "policy", "protocol"] {
        for file in sources(&root().join("src").join(module)) {
            let code = code(&file);
            for impure in ["::now()", ".elapsed()", "rand::rng", "rand::random", "tokio", "fs::"] {
                assert!(!code.contains(impure), "{} uses {impure}", file.display());
            }
        }
    }
}
