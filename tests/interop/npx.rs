//! The shortcut past npx, against a cache that `scripts/interop` had the real npx fill.

use std::{
    env,
    sync::mpsc,
    time::{Duration, Instant},
};

use mcp_tether::{Host, Server, Tether};

use crate::official::installed;

/// Not pinned: the shortcut is for a package that is named without a version.
const PACKAGE: &str = "@modelcontextprotocol/server-memory";
const ROUNDS: usize = 5;

/// The time from the start to the tool list, and the name of the program that was run.
async fn launch(args: &[&str]) -> (Duration, String) {
    let (home, (sender, programs)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let host = Host::default().without_state_dir().adjust_command(move |_, command| {
        sender
            .send(command.get_program().to_str().unwrap().rsplit('/').next().unwrap().to_owned())
            .unwrap();
        // npm needs whatever this machine sets to name its registry, which keys its cache.
        let unset = |(name, _): &(_, _)| command.get_envs().all(|(set, _)| set != name);
        let rest: Vec<_> = env::vars_os().filter(unset).collect();
        command.envs(rest);
    });
    let server = Server::stdio("npx").args(args).host(host).cwd(home.path()).malware_check(false);
    let server = server.env("npm_config_cache", installed("npm-cache").to_str().unwrap());
    let began = Instant::now();
    let tether = Tether::connect(server.connect_timeout(Duration::from_secs(150))).await.unwrap();
    let took = began.elapsed();
    assert!(tether.tools().iter().any(|tool| tool.name() == "read_graph"));
    tether.shutdown().await;
    (took, programs.try_iter().collect())
}

#[tokio::test]
#[ignore = "needs scripts/interop"]
async fn a_package_that_npx_has_cached_runs_without_it() {
    let (mut direct, mut by_npx) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        direct.push(launch(&["-y", PACKAGE]).await);
        // Any further option keeps npx, which uses the same slot of the cache.
        by_npx.push(launch(&["-y", "--offline", PACKAGE]).await);
    }
    for (mut launches, program) in [(direct, "mcp-server-memory"), (by_npx, "npx")] {
        assert!(launches.iter().all(|(_, ran)| ran == program), "{launches:?}");
        launches.sort();
        println!(
            "start to tool list with {program}: {} ms (median of {ROUNDS})",
            launches[ROUNDS / 2].0.as_millis()
        );
    }
}
