//! When a cached package runs without npx. `scripts/interop` checks this layout against the real one.

use mcp_tether::Server;
use serde_json::{Value, json};

use crate::stage::*;

/// A stage whose home has `@s/pkg` 1.2.3 in its cache, and an `npx` that says so when it runs.
pub fn cached() -> Stage {
    let stage = Stage::new();
    stage.wrapper("bin/npx", "npx");
    fill(&stage, "aa", "1.2.3", &json!({ "run": "cli.js" }));
    stage
}

pub fn npx(stage: &Stage, args: &str) -> Server {
    stage
        .command(stage.path("bin/npx"))
        .args(args.split(' '))
        .env("HOME", stage.path("home").to_str().unwrap())
}

fn fill(stage: &Stage, slot: &str, version: &str, bin: &Value) {
    let slot = format!("home/.npm/_npx/{slot}");
    stage.write(
        &format!("{slot}/package.json"),
        json!({ "dependencies": { "@s/pkg": "^1" } }).to_string(),
    );
    let manifest = json!({ "name": "@s/pkg", "version": version, "bin": bin });
    stage.write(&format!("{slot}/node_modules/@s/pkg/package.json"), manifest.to_string());
    stage.wrapper(&format!("{slot}/node_modules/.bin/run"), "direct");
}

#[tokio::test]
async fn a_cached_package_runs_directly_with_its_arguments_and_its_neighbours_on_the_path() {
    let stage = cached();
    let tether = connect(npx(&stage, "-y @s/pkg --port 1")).await;
    assert_eq!(launched_as(&tether).await, "direct --port 1");
    let path = call(&tether, "env", json!({ "name": "PATH" })).await;
    assert!(path.starts_with(stage.path("home/.npm/_npx/aa/node_modules/.bin:").to_str().unwrap()));
}

#[tokio::test]
async fn without_a_link_the_declared_file_runs_if_it_is_inside_the_package() {
    let stage = cached();
    stage.wrapper("home/.npm/_npx/aa/node_modules/@s/pkg/cli.js", "declared");
    for (target, ran) in [("./cli.js", "declared"), ("../pkg/cli.js", "npx -y @s/pkg")] {
        fill(&stage, "aa", "1.2.3", &json!(target));
        assert_eq!(launched_as(&connect(npx(&stage, "-y @s/pkg")).await).await, ran);
    }
}

#[tokio::test]
async fn any_other_form_of_the_command_is_left_to_npx() {
    let stage = cached();
    for args in [
        "-y @s/pkg@latest",
        "-y @s/pkg@1.2.3",
        "@s/pkg",
        "-y -p @s/pkg run",
        "-y --offline @s/pkg",
        "-y other",
    ] {
        assert_eq!(launched_as(&connect(npx(&stage, args)).await).await, format!("npx {args}"));
    }
}

#[tokio::test]
async fn any_doubt_about_the_cache_is_left_to_npx() {
    type Spoil = fn(&Stage);
    let doubts: [(&str, Spoil); 10] = [
        ("two programs", |stage| {
            fill(stage, "aa", "1.2.3", &json!({ "run": "a.js", "b": "b.js" }))
        }),
        ("two versions", |stage| fill(stage, "bb", "2.0.0", &json!({ "run": "cli.js" }))),
        ("no program", |stage| fill(stage, "aa", "1.2.3", &json!({ "other": "cli.js" }))),
        ("a path for a name", |stage| {
            fill(stage, "aa", "1.2.3", &json!({ "../.bin/run": "cli.js" }))
        }),
        ("a damaged slot", |stage| drop(stage.write("home/.npm/_npx/aa/package.json", "{"))),
        ("a broken program", |stage| {
            drop(stage.executable("home/.npm/_npx/aa/node_modules/.bin/run", "#!/none\n"))
        }),
        ("the project's copy", |stage| drop(stage.write("node_modules/@s/pkg/package.json", "{}"))),
        ("a global copy", |stage| drop(stage.write("lib/node_modules/@s/pkg/package.json", "{}"))),
        ("another cache", |stage| drop(stage.write("home/.npmrc", "cache = /elsewhere\n"))),
        ("another prefix", |stage| drop(stage.write("home/.npmrc", "prefix=~/.npm-global\n"))),
    ];
    for (doubt, spoil) in doubts {
        let stage = cached();
        spoil(&stage);
        assert_eq!(
            launched_as(&connect(npx(&stage, "-y @s/pkg")).await).await,
            "npx -y @s/pkg",
            "{doubt}"
        );
    }
}
