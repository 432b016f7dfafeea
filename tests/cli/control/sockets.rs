//! How a command finds each `serve`, and who else can.

use std::{
    fs,
    os::unix::fs::{MetadataExt as _, PermissionsExt as _, chown, symlink},
    path::{Path, PathBuf},
};

use rustix::process::{Signal, geteuid};
use serde_json::json;
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::{UnixListener, UnixStream},
    process::Command,
};

use super::host::*;
use crate::support::*;

const NOBODY: u32 = 65534;

fn sockets(home: &TestHome) -> Vec<PathBuf> {
    let (mut left, mut found) = (vec![home.path("")], Vec::new());
    while let Some(path) = left.pop() {
        left.extend(fs::read_dir(&path).into_iter().flatten().map(|it| it.unwrap().path()));
        found.extend(path.extension().is_some_and(|it| it == "sock").then_some(path));
    }
    found
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// All that the socket says to these bytes.
async fn reply_to(socket: &Path, request: &[u8]) -> String {
    let (mut stream, mut reply) = (UnixStream::connect(socket).await.unwrap(), Vec::new());
    _ = with_timeout(stream.write_all(request)).await;
    _ = with_timeout(stream.read_to_end(&mut reply)).await;
    String::from_utf8(reply).unwrap()
}

#[tokio::test]
async fn a_serve_is_found_by_the_home_alone_however_long_that_is() {
    let home = home();
    let long = home.path(&"h".repeat(200)).join("o".repeat(200));
    fs::create_dir_all(&long).unwrap();
    let _host = Host::of(serve(&home, "").env("HOME", &long).env_remove("XDG_STATE_HOME")).await;
    let mut shell = home.command(&["status", "--json"]);
    shell
        .env("HOME", &long)
        .envs(["XDG_RUNTIME_DIR", "TMPDIR"].map(|name| (name, home.path("build"))));
    assert_eq!(finish(&mut shell).await.json()["servers"][0]["server"], "s");
    assert!(status(&home).await.is_empty());
}

#[tokio::test]
async fn a_socket_goes_with_its_serve_or_else_with_the_next_command_or_serve() {
    let home = home();
    let killed = async || Host::of(&mut serve(&home, "")).await.serve.child.kill().await.unwrap();
    killed().await;
    assert_eq!(sockets(&home).len(), 1);
    assert_eq!(home.run("status").await.stderr, "");
    assert!(sockets(&home).is_empty());
    killed().await;
    Host::of(&mut serve(&home, "")).await.serve.close().await;
    assert!(sockets(&home).is_empty());
}

#[tokio::test]
async fn a_frozen_serve_is_named_holds_up_no_other_and_obeys_no_old_request() {
    let home = home();
    let mut frozen = Host::of(&mut serve(&home, "")).await;
    let (_other, pid) = (Host::of(&mut serve(&home, "")).await, frozen.pid().await);
    frozen.serve.signal(Signal::STOP);
    assert_eq!(status(&home).await.len(), 1);
    let restarted = home.run("restart s").await;
    let warning = format!("pid {} is left out", frozen.serve.child.id().unwrap());
    assert!(
        restarted.stderr.contains(&warning) && restarted.stdout.contains("back"),
        "{restarted:?}"
    );
    assert_eq!(restarted.status, 1, "one of the two has not restarted");
    assert!(restarted.stderr.contains("may have another `s`"), "{restarted:?}");
    frozen.serve.signal(Signal::CONT);
    assert_eq!(status(&home).await.len(), 2);
    assert_eq!(frozen.pid().await, pid);
}

#[tokio::test]
async fn a_serve_that_cannot_listen_still_serves() {
    let home = home();
    let mut host = Host::of(serve(&home, "").env("HOME", home.path("mcp.json"))).await;
    host.pid().await;
    host.serve.close().await;
    let mut said = String::new();
    host.serve.child.stderr.take().unwrap().read_to_string(&mut said).await.unwrap();
    assert!(said.contains("will not find this process: cannot use "), "{said}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_server_inherits_no_socket_and_no_watch() {
    let home = home();
    let mut host = Host::of(&mut serve(&home, "--watch build")).await;
    home.run("restart s").await;
    let open = |pid: u32| {
        let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
        Vec::from_iter(
            entries.flat_map(|it| fs::read_link(it.path())).map(|it| it.display().to_string()),
        )
    };
    let (ours, theirs) = (open(host.serve.child.id().unwrap()), open(host.pid().await));
    let inherited = open(std::process::id());
    let is_private = |it: &&String| it.starts_with("socket:") || it.contains("inotify");
    assert!(
        !ours.iter().filter(is_private).any(|it| theirs.contains(it) && !inherited.contains(it))
    );
}

#[tokio::test]
async fn a_bad_request_gets_only_the_version_and_harms_nothing() {
    let home = home();
    let _host = Host::of(&mut serve(&home, "")).await;
    let socket = sockets(&home).remove(0);
    assert!(reply_to(&socket, b"1 \"status\"\n").await.contains("editor"));
    for request in [&b"2 \"status\"\n"[..], b"1 {\n", b""] {
        assert_eq!(reply_to(&socket, request).await, "1 \"working\"\n");
    }
    assert!(!reply_to(&socket, &vec![b'1'; 8 << 20]).await.contains("editor"));
    assert_eq!(status(&home).await.len(), 1);
}

#[tokio::test]
async fn a_serve_of_another_version_is_named_and_left_alone() {
    let home = home();
    let _host = Host::of(&mut serve(&home, "")).await;
    let newer = UnixListener::bind(sockets(&home)[0].with_file_name("7-0.sock")).unwrap();
    let answer = async {
        let mut stream = newer.accept().await.unwrap().0;
        stream.write_all(b"2 whatever\n").await.unwrap();
        stream
    };
    let (listed, _stream) = tokio::join!(home.run("status"), answer);
    assert!(listed.stderr.contains("pid 7 is left out: it is another version"), "{listed:?}");
    assert!(listed.status == 0 && listed.stdout.contains("editor") && sockets(&home).len() == 2);
}

#[tokio::test]
async fn the_directory_is_made_private_and_one_of_someone_elses_is_not_used() {
    let home = home();
    let mut first = Host::of(&mut serve(&home, "")).await;
    let directory = sockets(&home)[0].parent().unwrap().to_owned();
    first.serve.close().await;
    set_mode(&directory, 0o777);
    let mut second = Host::of(&mut serve(&home, "")).await;
    let modes = [&directory, &sockets(&home)[0]].map(|it| it.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);
    second.serve.close().await;

    if geteuid().is_root() {
        chown(&directory, Some(NOBODY), None).unwrap();
    } else {
        fs::remove_dir(&directory).unwrap();
        symlink(home.path("build"), &directory).unwrap();
    }
    let mut host = Host::of(&mut serve(&home, "")).await;
    host.pid().await;
    let refused = home.run("status").await;
    assert!(refused.status == 1 && refused.stderr.contains("not a directory of this user's"));
    assert!(sockets(&home).is_empty());
}

/// Only root can start a process of another user's.
#[tokio::test]
async fn another_user_is_refused_even_if_it_can_open_the_socket() {
    if !geteuid().is_root() {
        return;
    }
    let home = home();
    chown(home.path(""), Some(NOBODY), None).unwrap();
    // The build directory may be closed to that user. A child copies, so that no fork holds the file open.
    let copy = [env!("CARGO_BIN_EXE_mcp-tether"), "copy"];
    finish(Command::new("cp").args(copy).current_dir(home.path(""))).await;
    let mut theirs = Command::new(home.path("copy"));
    theirs.args(["serve", "--", "true"]).env_clear().env("HOME", home.path(""));
    let _theirs =
        RunningCommand::of(theirs.current_dir(home.path("")).uid(NOBODY).kill_on_drop(true));
    eventually(async || !sockets(&home).is_empty()).await;
    assert_eq!(reply_to(&sockets(&home)[0], b"1 \"status\"\n").await, "");
    assert_eq!(home.run("status --json").await.json(), json!({ "servers": [] }));
}
