//! When a cached package runs without npx. `scripts/interop` checks this layout against the real one.

use mcp_tether::Server;
use serde_json::{Value, json};

use crate::support::*;

/// Where npm installs `@s/pkg` and `@s/pkg@1.0.0`: the start of the SHA-512 of each.
const SLOT: &str = "cc9a137c69131b36";
const PINNED_SLOT: &str = "b47276c6770c34bf";
const CACHE: &str = if cfg!(windows) { "home/npm-cache/_npx" } else { "home/.npm/_npx" };

fn in_slot(file: &str) -> String {
    format!("{CACHE}/{SLOT}/{file}")
}

/// A directory whose home has `@s/pkg` 1.2.3 in its cache, and an `npx` that says so when it runs.
pub fn cached() -> TestDir {
    let dir = TestDir::new();
    dir.wrapper("bin/npx", "npx");
    fill(&dir, SLOT, "1.2.3", &json!({ "run": "cli.js" }));
    dir
}

pub fn npx(dir: &TestDir, args: &str) -> Server {
    at_home(dir, dir.command(dir.path("bin/npx")).args(args.split(' ')))
}

/// Keeps a launcher from the config files of whoever runs the tests.
pub fn at_home(dir: &TestDir, server: Server) -> Server {
    let homes = ["HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "XDG_CONFIG_HOME"].into_iter();
    let server = server.env("PIP_CONFIG_FILE", if cfg!(windows) { "nul" } else { "/dev/null" });
    homes.fold(server, |server, name| server.env(name, dir.path("home").to_str().unwrap()))
}

fn fill(dir: &TestDir, slot: &str, version: &str, bin: &Value) {
    let slot = format!("{CACHE}/{slot}");
    dir.write(
        &format!("{slot}/package.json"),
        json!({ "dependencies": { "@s/pkg": "^1" } }).to_string(),
    );
    let manifest = json!({ "name": "@s/pkg", "version": version, "bin": bin });
    dir.write(&format!("{slot}/node_modules/@s/pkg/package.json"), manifest.to_string());
    dir.wrapper(&format!("{slot}/node_modules/.bin/run"), "direct");
}

#[tokio::test]
async fn a_cached_package_runs_directly_with_its_arguments_and_its_neighbours_on_the_path() {
    let dir = cached();
    let tether = connect(npx(&dir, "-y @s/pkg --port 1")).await;
    assert_eq!(launched_as(&tether).await, "direct --port 1");
    let path = variable(&tether, "PATH").await;
    assert_eq!(std::env::split_paths(&path).next(), Some(dir.path(&in_slot("node_modules/.bin"))));
}

#[tokio::test]
async fn npx_itself_runs_once_a_day_and_not_for_a_restart_after_a_crash() {
    let dir = cached();
    dir.age(in_slot("package.json"), 23);
    let tether = connect(npx(&dir, "-y @s/pkg")).await;
    assert_eq!(launched_as(&tether).await, "direct");

    dir.age(in_slot("package.json"), 25);
    tether.call_tool("exit", ()).await.unwrap_err();
    assert_eq!(launched_as(&tether).await, "direct");

    let updated = connect(npx(&dir, "-y @s/pkg")).await;
    assert_eq!(launched_as(&updated).await, "npx -y @s/pkg");
    assert_eq!(variable(&updated, "npm_config_fetch_retries").await, "0");
    assert_eq!(launched_as(&connect(npx(&dir, "-y @s/pkg")).await).await, "direct");
}

#[cfg(unix)]
#[tokio::test]
async fn the_cache_runs_if_the_daily_npx_fails() {
    let dir = cached();
    dir.age(in_slot("package.json"), 25);
    dir.executable("bin/npx", "#!/bin/sh\n: > tried\nexit 1\n");
    let tether = connect(npx(&dir, "-y @s/pkg").policy(mcp_tether::Policy::new())).await;
    assert_eq!(launched_as(&tether).await, "direct");
    assert!(dir.path("tried").exists());
}

#[tokio::test]
async fn a_version_that_was_pinned_once_never_runs_for_the_bare_name() {
    let dir = cached();
    fill(&dir, PINNED_SLOT, "1.0.0", &json!({ "run": "cli.js" }));
    dir.wrapper(&format!("{CACHE}/{PINNED_SLOT}/node_modules/.bin/run"), "pinned");
    assert_eq!(launched_as(&connect(npx(&dir, "-y @s/pkg")).await).await, "direct");
    std::fs::remove_file(dir.path(&in_slot("package.json"))).unwrap();
    assert_eq!(launched_as(&connect(npx(&dir, "-y @s/pkg")).await).await, "npx -y @s/pkg");
}

#[cfg(unix)]
#[tokio::test]
async fn without_a_link_the_declared_file_runs_if_it_is_inside_the_package() {
    let dir = cached();
    dir.wrapper(&in_slot("node_modules/@s/pkg/cli.js"), "declared");
    for (target, ran) in [("./cli.js", "declared"), ("../pkg/cli.js", "npx -y @s/pkg")] {
        fill(&dir, SLOT, "1.2.3", &json!(target));
        assert_eq!(launched_as(&connect(npx(&dir, "-y @s/pkg")).await).await, ran);
    }
}

#[tokio::test]
async fn any_other_form_of_the_command_is_left_to_npx() {
    let dir = cached();
    for args in [
        "-y @s/pkg@latest",
        "-y @s/pkg@1.2.3",
        "@s/pkg",
        "-y -p @s/pkg run",
        "-y --offline @s/pkg",
        "-y other",
    ] {
        assert_eq!(launched_as(&connect(npx(&dir, args)).await).await, format!("npx {args}"));
    }
}

#[tokio::test]
async fn any_doubt_about_the_cache_is_left_to_npx() {
    type Damage = fn(&TestDir);
    let doubts: &[(&str, Damage)] = &[
        ("two programs", |dir| fill(dir, SLOT, "1.2.3", &json!({ "run": "a.js", "b": "b.js" }))),
        ("no program", |dir| fill(dir, SLOT, "1.2.3", &json!({ "other": "cli.js" }))),
        ("a path for a name", |dir| fill(dir, SLOT, "1.2.3", &json!({ "../.bin/run": "cli.js" }))),
        ("a damaged slot", |dir| drop(dir.write(&in_slot("package.json"), "{"))),
        #[cfg(unix)]
        ("a broken program", |dir| {
            drop(dir.executable(&in_slot("node_modules/.bin/run"), "#!/none\n"))
        }),
        ("the project's copy", |dir| drop(dir.write("node_modules/@s/pkg/package.json", "{}"))),
        ("a global copy", |dir| drop(dir.write("lib/node_modules/@s/pkg/package.json", "{}"))),
        ("another cache", |dir| drop(dir.write("home/.npmrc", "cache = /elsewhere\n"))),
        ("another prefix", |dir| drop(dir.write("home/.npmrc", "prefix=~/.npm-global\n"))),
    ];
    for (doubt, damage) in doubts {
        let dir = cached();
        damage(&dir);
        assert_eq!(
            launched_as(&connect(npx(&dir, "-y @s/pkg")).await).await,
            "npx -y @s/pkg",
            "{doubt}"
        );
    }
}
