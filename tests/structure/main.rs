//! Holds the source to the two rules of docs/architecture.md: direction and purity.

mod source;

use std::fs;

use source::{code, files, paths_after, root};

/// The folders in the first column of the page's table, from the top down.
fn folders() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Folder")).skip(2);
    rows.map_while(|row| row.split('`').nth(1)).map(String::from).collect()
}

#[test]
fn no_import_runs_upward() {
    let folders = folders();
    let depth = |name: &str| folders.iter().position(|folder| folder == name);
    let mut upward = Vec::new();
    for entry in fs::read_dir(root().join("src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        // The binaries are crates of their own, so `crate::` is not the library there.
        if ["lib.rs", "bin"].contains(&name) {
            continue;
        }
        let own = depth(name).unwrap_or_else(|| panic!("the page does not list `{name}`"));
        for file in files(&path) {
            let imports = paths_after("crate::", &code(&file)).into_iter().map(|it| it[0].clone());
            let wrong = imports.filter(|name| depth(name).is_none_or(|it| it < own));
            upward.extend(wrong.map(|name| format!("{} imports {name}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_pure_folders_do_no_io_read_no_clock_and_have_no_randomness_of_their_own() {
    let clocks = ["::now()", ".elapsed()", "clock::"];
    let randomness = ["rand::rng", "rand::random", "random::", "RandomState"];
    let io = ["tokio", "fs::", "net::", "process::", "env::", "thread::", "storage::"];
    for pure in ["protocol", "states", "policy", "util/countdown.rs"] {
        for file in files(&root().join("src").join(pure)) {
            let code = code(&file);
            for impure in clocks.iter().chain(&randomness).chain(&io) {
                assert!(!code.contains(impure), "{} uses {impure}", file.display());
            }
        }
    }
}
