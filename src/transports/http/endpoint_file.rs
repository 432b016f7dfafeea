//! The file in which a local program publishes its current address.

use std::path::Path;

use serde::Deserialize;

use crate::{
    policy::{Failure, FailureKind},
    transports::net::Url,
    util::{redaction::Secret, storage::read_text},
};

/// Far more than a URL, a token and a number need.
const MAX_FILE_BYTES: u64 = 64 * 1024;

pub(super) struct Published {
    pub url: Url,
    pub token: Option<Secret>,
}

#[derive(Deserialize)]
struct EndpointFile {
    http: String,
    token: Option<String>,
    pid: Option<u32>,
}

/// Blocks. Every failure is transient: the program may be about to start, or be writing the file.
pub(super) fn read(path: &Path) -> Result<Published, Failure> {
    let unusable = |why: &str| {
        Failure::new(
            FailureKind::EndpointFile,
            format!("the endpoint file {} {why}", path.display()),
        )
    };
    let text = read_text(path, MAX_FILE_BYTES).map_err(|error| {
        unusable(&format!("cannot be read: {error}; start the program that writes it"))
            .with_source(error)
    })?;
    parse(&text, is_running).map_err(|why| unusable(&why))
}

fn parse(text: &str, is_running: fn(u32) -> bool) -> Result<Published, String> {
    // The parser's own message may quote the token.
    let published: EndpointFile = serde_json::from_str(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        format!(r#"is not {{"http": URL, "token": TEXT, "pid": N}} at {line}:{column}"#)
    })?;
    let url = Url::parse(&published.http).map_err(|why| format!("names an unusable URL: {why}"))?;
    if !url.is_loopback() {
        return Err(format!("names {}, which is not a loopback address", url.origin()));
    }
    if let Some(pid) = published.pid.filter(|pid| !is_running(*pid)) {
        return Err(format!("was left by process {pid}, which is not running; start the program"));
    }
    Ok(Published { url, token: published.token.filter(|token| !token.is_empty()).map(Secret::new) })
}

#[cfg(unix)]
fn is_running(pid: u32) -> bool {
    use rustix::{io::Errno, process};
    let pid = pid.try_into().ok().and_then(process::Pid::from_raw);
    pid.is_some_and(|pid| process::test_kill_process(pid) != Err(Errno::SRCH))
}

#[cfg(windows)]
fn is_running(pid: u32) -> bool {
    use winsafe::{HPROCESS, co};
    match HPROCESS::OpenProcess(co::PROCESS::SYNCHRONIZE, false, pid) {
        // A process that has ended can still be opened while anyone holds a handle to it.
        Ok(process) => process.WaitForSingleObject(Some(0)) != Ok(co::WAIT::OBJECT_0),
        Err(error) => error != co::ERROR::INVALID_PARAMETER,
    }
}
