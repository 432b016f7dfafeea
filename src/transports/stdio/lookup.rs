//! Finds a command's file as a shell would, without one. Blocks.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::environment::Environment;
use crate::util::host_env::expand_home;

/// Where to look when there is no `PATH` at all.
const DEFAULT_PATH: &str = if cfg!(windows) { "" } else { "/usr/local/bin:/usr/bin:/bin" };
const DEFAULT_PATHEXT: &str = ".COM;.EXE;.BAT;.CMD";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum LookupError {
    NotFound,
    /// This path exists, but is a directory or lacks the permission to execute.
    NotExecutable(PathBuf),
}

/// Whether `command` is looked up on the `PATH`, rather than being a path itself.
pub(super) fn is_bare(command: &Path) -> bool {
    command.file_name() == Some(command.as_os_str())
}

pub(super) fn search_path(environment: &Environment) -> &OsStr {
    environment.get("PATH").unwrap_or(DEFAULT_PATH.as_ref())
}

/// Makes `folder` the last place to look, unless it is looked in already.
pub(super) fn append_to_path(environment: &mut Environment, folder: &Path) {
    let path = search_path(environment);
    // An empty `PATH` splits into one empty entry, which means the working directory.
    let mut folders: Vec<_> = env::split_paths(path).filter(|_| !path.is_empty()).collect();
    if !folders.iter().any(|listed| listed == folder) {
        folders.push(folder.components().collect());
        if let Ok(path) = env::join_paths(folders) {
            environment.set("PATH", path);
        }
    }
}

/// The file that a child with this environment and working directory would run.
pub(super) fn find(command: &Path, env: &Environment, cwd: &Path) -> Result<PathBuf, LookupError> {
    let candidates = if is_bare(command) {
        let directories = env::split_paths(search_path(env));
        // An empty entry is nearly always a mistake, and would run programs from the project.
        let directories = directories.filter(|directory| !directory.as_os_str().is_empty());
        directories.map(|directory| cwd.join(expand_home(directory)).join(command)).collect()
    } else {
        vec![cwd.join(command)]
    };
    let pathext = cfg!(windows)
        .then(|| env.get("PATHEXT").and_then(OsStr::to_str).unwrap_or(DEFAULT_PATHEXT));
    let mut error = LookupError::NotFound;
    for file in candidates.into_iter().flat_map(|path| with_extensions(path, pathext)) {
        match file.metadata() {
            Ok(metadata) if metadata.is_file() && may_execute(&file) => return Ok(file),
            Ok(_) if error == LookupError::NotFound => error = LookupError::NotExecutable(file),
            _ => {}
        }
    }
    Err(error)
}

/// On Windows only a file with an extension in `PATHEXT` is a program: next to `npx.cmd` there is a
/// shell script named `npx`.
fn with_extensions(path: PathBuf, pathext: Option<&str>) -> Vec<PathBuf> {
    let Some(pathext) = pathext else { return vec![path] };
    let extensions = || pathext.split(';').filter_map(|extension| extension.strip_prefix('.'));
    if path.extension().is_some_and(|own| extensions().any(|known| own.eq_ignore_ascii_case(known)))
    {
        return vec![path];
    }
    let with = |extension: &str| {
        let mut file = OsString::from(&path);
        file.push(format!(".{}", extension.to_ascii_lowercase()));
        PathBuf::from(file)
    };
    extensions().map(with).collect()
}

/// Whether the user may run this file, or enter this directory.
#[cfg(unix)]
pub(super) fn may_execute(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

#[cfg(not(unix))]
pub(super) fn may_execute(_: &Path) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pathext_adds_its_extensions_in_order_unless_one_is_there() {
        let spelled = |name: &str| with_extensions(name.into(), Some(".EXE;.CMD;"));
        assert_eq!(spelled("npx"), ["npx.exe", "npx.cmd"].map(PathBuf::from));
        assert_eq!(spelled("python3.12"), ["python3.12.exe", "python3.12.cmd"].map(PathBuf::from));
        assert_eq!(spelled("npx.Cmd"), [PathBuf::from("npx.Cmd")]);
    }

    #[cfg(unix)]
    #[test]
    fn a_file_that_cannot_run_does_not_hide_a_later_one_that_can() {
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("sh"), "").unwrap();
        let found = |path: &str| {
            let environment = Environment::inherited([("PATH".into(), path.into())]);
            find("sh".as_ref(), &environment, root.path())
        };
        assert_eq!(found(".:/bin"), Ok("/bin/sh".into()));
        assert_eq!(found("."), Err(LookupError::NotExecutable(root.path().join("sh"))));
        assert_eq!(found(":"), Err(LookupError::NotFound));
    }
}
