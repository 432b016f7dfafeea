//! Where hosts keep their config files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Dialect, workspace::path_in};
use crate::util::host_env::HostEnv;

/// The files that exist, host by host, with the user's before the project's.
pub(super) fn existing(
    home: Option<&Path>,
    project: Option<&Path>,
    host: &HostEnv,
) -> Vec<(Dialect, PathBuf)> {
    let candidates = Dialect::ALL.iter().flat_map(|&dialect| {
        let of_user = home.map(|home| user_files(dialect, home, host)).unwrap_or_default();
        let of_project =
            project_files(dialect).iter().filter_map(move |path| Some(project?.join(path)));
        of_user.into_iter().chain(of_project).map(move |path| (dialect, path))
    });
    // In the home directory, the project's files are the user's.
    let mut seen = HashSet::new();
    let mut is_new = |path: &Path| path.canonicalize().is_ok_and(|path| seen.insert(path));
    candidates.filter(|(_, path)| path.is_file() && is_new(path)).collect()
}

pub(super) fn user_files(dialect: Dialect, home: &Path, host: &HostEnv) -> Vec<PathBuf> {
    let moved = |variable, default: &Path| path_in(variable, host).unwrap_or(default.to_owned());
    let xdg = moved("XDG_CONFIG_HOME", &home.join(".config"));
    let app = match (cfg!(target_os = "macos"), cfg!(windows)) {
        (true, _) => home.join("Library/Application Support"),
        (_, true) => moved("APPDATA", &home.join(r"AppData\Roaming")),
        _ => xdg.clone(),
    };
    vec![match dialect {
        Dialect::ClaudeDesktop => app.join("Claude/claude_desktop_config.json"),
        Dialect::ClaudeCode => moved("CLAUDE_CONFIG_DIR", home).join(".claude.json"),
        Dialect::Cursor => home.join(".cursor/mcp.json"),
        Dialect::Windsurf => home.join(".codeium/windsurf/mcp_config.json"),
        Dialect::Cline => {
            let data = moved("CLINE_DIR", &home.join(".cline")).join("data");
            let file = moved("CLINE_DATA_DIR", &data).join("settings/cline_mcp_settings.json");
            moved("CLINE_MCP_SETTINGS_PATH", &file)
        }
        Dialect::Gemini => moved("GEMINI_CLI_HOME", home).join(".gemini/settings.json"),
        Dialect::VsCode => moved("VSCODE_APPDATA", &app).join("Code/User/mcp.json"),
        Dialect::Zed if cfg!(target_os = "macos") => home.join(".config/zed/settings.json"),
        Dialect::Zed => app.join("zed/settings.json"),
        Dialect::Opencode => {
            return vec![xdg.join("opencode/opencode.json"), xdg.join("opencode/opencode.jsonc")];
        }
        Dialect::Codex => moved("CODEX_HOME", &home.join(".codex")).join("config.toml"),
        Dialect::Hermes => hermes_home(home, cfg!(windows), host).join("config.yaml"),
        Dialect::Crush => moved("CRUSH_GLOBAL_CONFIG", &xdg.join("crush")).join("crush.json"),
        Dialect::Kiro => home.join(".kiro/settings/mcp.json"),
        Dialect::Copilot => moved("COPILOT_HOME", &home.join(".copilot")).join("mcp-config.json"),
        Dialect::Goose if cfg!(windows) => app.join("Block/goose/config/config.yaml"),
        Dialect::Goose => xdg.join("goose/config.yaml"),
    }]
}

fn hermes_home(home: &Path, is_windows: bool, host: &HostEnv) -> PathBuf {
    path_in("HERMES_HOME", host).unwrap_or_else(|| match is_windows {
        true => path_in("LOCALAPPDATA", host).unwrap_or(home.join("AppData/Local")).join("hermes"),
        false => home.join(".hermes"),
    })
}

fn project_files(dialect: Dialect) -> &'static [&'static str] {
    match dialect {
        Dialect::ClaudeCode => &[".mcp.json"],
        Dialect::Cursor => &[".cursor/mcp.json"],
        Dialect::Gemini => &[".gemini/settings.json"],
        Dialect::VsCode => &[".vscode/mcp.json"],
        Dialect::Zed => &[".zed/settings.json"],
        Dialect::Opencode => &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
        ],
        Dialect::Codex => &[".codex/config.toml"],
        Dialect::Crush => &["crush.json", ".crush.json"],
        Dialect::Kiro => &[".kiro/settings/mcp.json"],
        Dialect::Copilot => &[".github/mcp.json"],
        Dialect::ClaudeDesktop
        | Dialect::Windsurf
        | Dialect::Cline
        | Dialect::Hermes
        | Dialect::Goose => &[],
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use super::*;

    /// Makes the files in a new home directory, and looks for them from `project` in it.
    fn found(files: &[&str], project: &str) -> Vec<(Dialect, PathBuf)> {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path();
        for file in files.iter().map(|file| home.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let codex = home.join("moved").display().to_string();
        let resolver = Arc::new(move |name: &str| (name == "CODEX_HOME").then(|| codex.clone()));
        let host = HostEnv { resolver: Some(resolver), ..HostEnv::default() };
        let found = existing(Some(home), Some(&home.join(project)), &host).into_iter();
        found.map(|(dialect, path)| (dialect, path.strip_prefix(home).unwrap().into())).collect()
    }

    #[test]
    fn the_files_that_a_host_would_read_are_found_with_the_users_first() {
        let wanted = [
            (Dialect::ClaudeCode, ".claude.json"),
            (Dialect::ClaudeCode, "project/.mcp.json"),
            (Dialect::VsCode, "project/.vscode/mcp.json"),
            (Dialect::Opencode, ".config/opencode/opencode.jsonc"),
            (Dialect::Codex, "moved/config.toml"),
            (Dialect::Crush, ".config/crush/crush.json"),
            (Dialect::Kiro, "project/.kiro/settings/mcp.json"),
            (Dialect::Copilot, ".copilot/mcp-config.json"),
            (Dialect::Copilot, "project/.github/mcp.json"),
        ];
        let others = [".codex/config.toml", "other/.mcp.json", ".cursor/mcp.json/is-a-folder"];
        let files = [&wanted.map(|(_, file)| file)[..], &others].concat();
        assert_eq!(found(&files, "project"), wanted.map(|(dialect, file)| (dialect, file.into())));
    }

    #[test]
    fn hermes_has_another_home_on_windows() {
        let resolver = Arc::new(|name: &str| (name == "LOCALAPPDATA").then(|| "/local".to_owned()));
        let host = HostEnv { resolver: Some(resolver), ..HostEnv::default() };
        let homes = [true, false].map(|is_windows| hermes_home("/me".as_ref(), is_windows, &host));
        assert_eq!(homes, ["/local/hermes", "/me/.hermes"].map(PathBuf::from));
    }

    #[test]
    fn a_file_is_found_once_from_the_home_directory() {
        let file = ".cursor/mcp.json";
        assert_eq!(found(&[file], ""), [(Dialect::Cursor, file.into())]);
    }
}
