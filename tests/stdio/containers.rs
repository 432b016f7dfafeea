//! A container ends with its session, and no other is touched. The engine is `support/engine.sh`.

use std::{fs, process::Command, time::Duration};

use mcp_tether::{Policy, Server, Tether};
use rustix::process::Pid;

use crate::{host_process::*, support::*};

/// A directory with `docker` and `podman`, for an engine that answers at `address` alone.
struct Engine(TestDir);

impl Engine {
    fn at(address: &str) -> Self {
        let dir = TestDir::new();
        let root = dir.path("");
        let client = include_str!("support/engine.sh")
            .replace("$ENGINE", root.to_str().unwrap())
            .replace("$SERVER", SERVER);
        for name in ["docker", "podman"] {
            dir.executable(name, &client);
        }
        dir.write("address", address);
        fs::create_dir(dir.path("containers")).unwrap();
        Self(dir)
    }

    fn command(&self, line: &str) -> Server {
        let mut words = line.split(' ').map(|word| word.replace('␣', " "));
        self.0.command(words.next().unwrap()).args(words)
    }

    /// The processes of the containers that exist. One that has stopped has none.
    fn containers(&self) -> Vec<Option<Pid>> {
        let folders = fs::read_dir(self.0.path("containers")).unwrap();
        let read = |it: fs::DirEntry| fs::read_to_string(it.path().join("pid")).ok();
        folders.map(|it| read(it.unwrap()).map(|text| pid(text.trim()))).collect()
    }

    fn records(&self) -> usize {
        fs::read_dir(self.0.path("state/containers")).unwrap().count()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.containers().into_iter().flatten().filter(|pid| is_alive(*pid)).for_each(kill);
    }
}

/// Each case waits out two graces, so they run at once.
async fn each_is_removed_at_shutdown(cases: &[(&'static str, &'static str)]) {
    let mut tasks = tokio::task::JoinSet::new();
    for &(address, line) in cases {
        tasks.spawn(async move {
            let engine = Engine::at(address);
            let tether = connect(engine.command(line)).await;
            let server = server_pid(&tether).await;
            tether.shutdown().await;
            assert_eq!((engine.containers(), engine.records()), (vec![], 0), "{line}");
            eventually("the container ended", || !is_alive(server)).await;
            let once = fs::read_to_string(engine.0.path("once")).unwrap_or("\n".into());
            assert_eq!(once, "\n", "{line}");
        });
    }
    tasks.join_all().await;
}

#[tokio::test]
async fn a_container_is_removed_at_shutdown() {
    each_is_removed_at_shutdown(&[
        ("", "./docker run -i --rm image"),
        ("there", "./docker -H there container run -i --name notes image"),
        ("there", "./podman --url there run -i --rm image"),
    ])
    .await;
}

#[tokio::test]
async fn the_clean_up_reaches_the_engine_that_a_wrapper_chose_and_repeats_no_other_work() {
    each_is_removed_at_shutdown(&[
        ("there", "env DOCKER_HOST=there timeout 80 ./docker run -i --rm image"),
        ("there", "sh -c echo␣>>once;␣export␣CONTAINER_HOST=$1;␣./podman␣run␣--rm␣image sh there"),
        ("a b", "sh -c cd␣containers␣&&␣exec␣../docker␣-H␣'a␣b'␣'run'␣--rm␣image"),
    ])
    .await;
}

#[tokio::test]
async fn the_container_in_which_a_host_wraps_a_server_is_removed_too() {
    let engine = Engine::at("");
    let docker = engine.0.path("docker");
    let host = engine.0.host().on_launch(move |launch| {
        std::future::ready(Ok(launch.wrap(&docker, ["run", "-i", "--rm", "image"])))
    });
    let tether = connect(engine.command("inside").host(host)).await;
    assert_eq!(engine.containers().len(), 1);
    tether.shutdown().await;
    assert_eq!(engine.containers(), []);
}

#[tokio::test]
async fn a_container_without_rm_or_a_name_is_stopped_and_kept() {
    let engine = Engine::at("");
    connect(engine.command("./docker run -i image")).await.shutdown().await;
    assert_eq!(engine.containers(), [None]);
}

#[tokio::test]
async fn a_named_container_starts_again_after_a_restart_and_a_recycling() {
    let engine = Engine::at("");
    let policy = Policy::new().idle_timeout(Duration::from_secs(1));
    let tether = connect(engine.command("./docker run -i --name notes image").policy(policy)).await;
    let first = server_pid(&tether).await;
    tether.reconnect();
    eventually("the first container ended", || !is_alive(first)).await;
    let second = server_pid(&tether).await;
    eventually("the idle one was removed", || !is_alive(second)).await;
    let third = server_pid(&tether).await;
    assert_eq!(engine.containers(), [Some(third)]);
}

#[tokio::test]
async fn no_container_is_touched_for_its_name_or_image_or_because_another_host_launched_it() {
    let engine = Engine::at("");
    let mut users = Command::new(engine.0.path("docker"));
    users.env_remove("DOCKER_HOST").env_remove("CONTAINER_HOST");
    let users = users.args(["run", "--name", "notes", "image"]).stdin(std::process::Stdio::null());
    let mut users = users.spawn().unwrap();
    let living = connect(engine.command("./docker run --rm image")).await;
    eventually("both ran", || engine.containers().iter().flatten().count() == 2).await;
    let before = engine.containers();

    let clash = connect_failure(engine.command("./docker run --rm --name notes image")).await;
    assert_contains(clash, &["the name is in use"]);
    connect(engine.command("./docker run --rm image")).await.shutdown().await;
    assert_eq!(engine.containers(), before);
    assert!(before.contains(&Some(server_pid(&living).await)));
    drop(engine);
    users.wait().unwrap();
}

#[tokio::test]
async fn the_container_of_a_killed_host_is_removed_and_its_arguments_stay_text() {
    let address = "$(: >injected) `: >injected` \"";
    let engine = Engine::at(address);
    let script = "exec ./docker -H \"$(cat address)\" run --rm image";
    let mut in_script = HostProcess::serving(&engine.0, "wait", script);
    let direct = engine.command("./docker -H").arg(address).args(["run", "--rm", "image"]);
    // A runtime that is dropped can end nothing by itself, just as a host that is killed.
    let dropped = std::thread::spawn(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(Tether::connect(direct)).unwrap()
    });
    let _tether = dropped.join().unwrap();
    in_script.kill();
    eventually("both containers were removed", || engine.containers().is_empty()).await;
    assert!(!in_script.has_survivors_after(TIMEOUT));
    assert!(!engine.0.path("injected").exists());
}

#[tokio::test]
async fn the_next_launch_removes_a_container_that_was_left_while_its_engine_was_away() {
    let engine = Engine::at("");
    let server = engine.command("./docker run --name notes image");
    let tether = connect(server.clone()).await;
    let left = server_pid(&tether).await;
    engine.0.write("address", "away");
    tether.shutdown().await;
    for _ in 0..3 {
        let failed = Tether::spawn(server.clone()).unwrap();
        failed.ready().await.unwrap_err();
        failed.shutdown().await;
    }
    assert_eq!((engine.containers(), engine.records()), (vec![Some(left)], 1));

    engine.0.write("address", "");
    let tether = connect(server).await;
    assert_eq!((engine.containers(), engine.records()), (vec![Some(server_pid(&tether).await)], 1));
}

#[test]
fn the_hosts_engine_reaches_a_client_and_its_clean_up_and_no_other_server() {
    isolated(&[("DOCKER_HOST", "users"), ("DOCKER_CONTEXT", "work")], async {
        each_is_removed_at_shutdown(&[("users", "./docker run --rm image")]).await;
        let engine = Engine::at("users");
        let tether = connect(engine.command("./docker exec -i box server")).await;
        assert_eq!(variable(&tether, "DOCKER_CONTEXT").await, "work");
        tether.shutdown().await;
        assert_eq!(fs::read_to_string(engine.0.path("requests")).unwrap(), "exec -i box server\n");
        assert_ne!(variable(&connect(engine.0.server(&[])).await, "DOCKER_HOST").await, "users");
    });
}
