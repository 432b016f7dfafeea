//! How the file is replaced.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use mcp_tether::config::wrap::Direction;
use rustix::process::{Signal, geteuid};
use serde_json::json;

use super::{File, PROGRAM, editor};

const COMMAND: &str = env!("CARGO_BIN_EXE_mcp-tether");
const CONFIG: &str = r#"{"mcpServers": {"s": {"command": "x"}}}"#;

#[test]
fn the_mode_the_owner_and_a_symbolic_link_stay() {
    let file = File::new("dotfiles/mcp.json", CONFIG);
    fs::set_permissions(&file.path, Permissions::from_mode(0o640)).unwrap();
    if geteuid().is_root() {
        chown(&file.path, Some(1234), Some(5678)).unwrap();
    }
    let identity = || fs::metadata(&file.path).map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
    let (before, link) = (identity(), file.home.path("link.json"));
    symlink("dotfiles/mcp.json", &link).unwrap();
    editor(Direction::Wrap).edit(&link).unwrap().save().unwrap();
    assert!(link.is_symlink() && file.text().contains(PROGRAM));
    assert_eq!(identity(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn extended_attributes_stay() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};
    let file = File::new("host/mcp.json", CONFIG);
    if setxattr(&file.path, "user.origin", b"laptop", XattrFlags::empty()).is_err() {
        // This file system has none.
        return;
    }
    file.edit(&editor(Direction::Wrap));
    let mut value = [0; 6];
    getxattr(&file.path, "user.origin", &mut value[..]).unwrap();
    assert!(value == *b"laptop" && file.text().contains(PROGRAM));
}

#[test]
fn a_file_that_changed_meanwhile_is_read_only_or_has_a_hard_link_is_not_written() {
    type Obstacle = fn(&File) -> std::io::Result<()>;
    let obstacles: [(&str, Obstacle); 3] = [
        ("meanwhile", |file| fs::write(&file.path, CONFIG.replace('x', "y"))),
        ("read-only", |file| fs::set_permissions(&file.path, Permissions::from_mode(0o444))),
        ("hard link", |file| fs::hard_link(&file.path, file.home.path("twin"))),
    ];
    for (cause, obstacle) in obstacles {
        let file = File::new("host/mcp.json", CONFIG);
        let edit = editor(Direction::Wrap).edit(&file.path).unwrap();
        obstacle(&file).unwrap();
        let before = file.text();
        let error = edit.save().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(file.text(), before);
        assert_eq!(fs::read_dir(file.home.path("host")).unwrap().count(), 1);
    }
}

/// A file of a few kilobytes, and the shell that wraps it after running `prelude`.
fn wrapping(prelude: &str) -> (File, Command) {
    let config = json!({ "history": "h".repeat(4000), "mcpServers": { "s": { "command": "x" } } });
    let file = File::new("host/mcp.json", config.to_string());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"{prelude} exec "$0" wrap --config "$1""#), COMMAND]);
    shell.arg(&file.path).stdout(Stdio::null()).stderr(Stdio::null());
    (file, shell)
}

fn old_and_new() -> [String; 2] {
    let (file, mut shell) = wrapping("");
    let old = file.text();
    assert!(shell.status().unwrap().success());
    [old, file.text()]
}

/// The system kills a process at the byte where a file passes its limit.
#[test]
fn a_process_killed_at_any_block_of_the_write_leaves_the_old_file() {
    let [old, new] = old_and_new();
    for blocks in 0.. {
        let (file, mut shell) = wrapping(&format!("ulimit -c 0; ulimit -f {blocks};"));
        let status = shell.status().unwrap();
        if status.success() {
            assert!(blocks > 3 && file.text() == new);
            return;
        }
        assert_eq!(status.signal(), Some(Signal::XFSZ.as_raw()));
        assert_eq!(file.text(), old);
    }
}

#[test]
fn a_process_killed_at_any_time_after_the_write_began_leaves_the_old_file_or_the_new_one() {
    let whole = old_and_new();
    for step in 0..40 {
        let (file, mut shell) = wrapping("");
        let mut child = shell.spawn().unwrap();
        let has_begun = || fs::read_dir(file.home.path("host")).unwrap().count() > 1;
        while !has_begun() && child.try_wait().unwrap().is_none() {
            assert!(whole.contains(&file.text()));
        }
        std::thread::sleep(std::time::Duration::from_micros(step * step * 5));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(whole.contains(&file.text()), "step {step}");
    }
}
