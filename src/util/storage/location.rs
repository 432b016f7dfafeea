//! Where each operating system expects a program to keep its state.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::util::host_env::{StateDir, home_dir};

const APPLICATION: &str = "mcp-tether";

/// The state directory, which may not exist yet. `None` if it is off, or the user has no home.
pub(crate) fn state_dir(choice: &StateDir) -> Option<PathBuf> {
    match choice {
        StateDir::OsDefault => os_default(env::consts::OS, home_dir(), |name| env::var_os(name)),
        StateDir::At(directory) => Some(directory.clone()),
        StateDir::Off => None,
    }
}

/// The default state directory of a user who has set no variable to move it.
#[cfg(feature = "cli")]
pub fn state_dir_in_home() -> Option<PathBuf> {
    os_default(env::consts::OS, home_dir(), |_| None)
}

fn os_default(
    os: &str,
    home: Option<PathBuf>,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Option<PathBuf> {
    // A relative value would scatter state over every directory that the host is started in.
    let named = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = named("XDG_STATE_HOME").or_else(|| match os {
        "windows" => named("LOCALAPPDATA").or_else(|| Some(home?.join("AppData").join("Local"))),
        "macos" => Some(home?.join("Library/Application Support")),
        _ => Some(home?.join(".local/state")),
    })?;
    Some(base.join(APPLICATION))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn chosen(os: &str, name: &str, value: &str) -> PathBuf {
        os_default(os, Some("/home/u".into()), |asked| (asked == name).then(|| value.into()))
            .unwrap()
    }

    #[test]
    fn each_system_has_its_own_place() {
        assert_eq!(chosen("linux", "", ""), PathBuf::from("/home/u/.local/state/mcp-tether"));
        assert_eq!(
            chosen("macos", "", ""),
            PathBuf::from("/home/u/Library/Application Support/mcp-tether")
        );
        assert_eq!(chosen("windows", "LOCALAPPDATA", "/local"), PathBuf::from("/local/mcp-tether"));
    }

    #[test]
    fn xdg_state_home_wins_only_if_it_is_absolute() {
        assert_eq!(chosen("linux", "XDG_STATE_HOME", "/s"), PathBuf::from("/s/mcp-tether"));
        assert_eq!(chosen("linux", "XDG_STATE_HOME", "s"), chosen("linux", "", ""));
    }

    #[test]
    fn without_a_home_there_is_no_state_directory() {
        assert_eq!(os_default("linux", None, |_| None), None);
    }
}
