//! Where each launcher takes its settings from. Blocks.

use std::path::{Path, PathBuf};

use super::{Sources, file};
use crate::{
    transports::stdio::{
        environment::Environment,
        launch_plan::LaunchPlan,
        lookup,
        package::{Invocation, Launcher, Listed, Syntax, command_line::Call},
    },
    util::{host_env::expand_home, storage},
};

/// Far more than any of these files needs.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// For pipx's `--pip-args`.
const PIP: Syntax = Syntax {
    listed: Listed::WithValue(&["-i -f --index-url --extra-index-url --find-links"]),
    letters_cluster: true,
};

/// The arguments win over the variables, and those over the files.
pub(crate) fn gather(call: &Call, plan: &LaunchPlan) -> Sources {
    let mut environment = plan.environment.clone();
    for (name, value) in call.preamble.iter().filter_map(|word| word.split_once('=')) {
        environment.set(name.trim_start_matches("$env:"), value);
    }
    let mut layers = Layers { sources: Sources::default(), environment, cwd: plan.directory() };
    let invocation = call.launcher.read(&call.args);
    layers.options(&invocation);
    match (call.launcher, call.program.as_str()) {
        (Launcher::Uv | Launcher::Uvx, _) => layers.uv(call, &invocation),
        (Launcher::Pipx, _) => layers.pip(&invocation),
        (_, "yarn") => layers.yarn(),
        (_, "bun" | "bunx") => layers.bun(),
        (Launcher::Dlx | Launcher::DlxBy(_), _) => layers.npm(&["pnpm_config_", "npm_config_"]),
        (Launcher::Npx | Launcher::Npm | Launcher::Containers, _) => layers.npm(&["npm_config_"]),
    }
    layers.sources
}

struct Layers {
    sources: Sources,
    environment: Environment,
    cwd: PathBuf,
}

impl Layers {
    fn npm(&mut self, prefixes: &[&str]) {
        self.variables(prefixes);
        self.npmrc();
    }

    fn npmrc(&mut self) {
        let is_project =
            |it: &&Path| ["package.json", "node_modules"].iter().any(|name| it.join(name).exists());
        // All of them, because the root of a workspace lies above its members.
        let mut projects =
            Vec::from_iter(self.cwd.ancestors().filter(is_project).map(Path::to_owned));
        projects.extend(projects.is_empty().then(|| self.cwd.clone()));
        self.files(projects.iter().map(|project| project.join(".npmrc")));
        self.files(self.named("userconfig").or_else(|| Some(self.home()?.join(".npmrc"))));
        let prefix = self.named("prefix").or_else(|| self.under("APPDATA", "npm")).or_else(|| {
            let node = lookup::find("node".as_ref(), &self.environment, &self.cwd).ok()?;
            Some(node.canonicalize().ok()?.parent()?.parent()?.to_owned())
        });
        self.files(self.named("globalconfig").or_else(|| Some(prefix?.join("etc/npmrc"))));
    }

    fn bun(&mut self) {
        self.variables(&["bun_config_", "npm_config_"]);
        let users = [self.under("XDG_CONFIG_HOME", ""), self.home()].into_iter().flatten();
        self.files([self.cwd.join("bunfig.toml")]);
        self.files(users.map(|folder| folder.join(".bunfig.toml")));
        self.npmrc();
    }

    fn yarn(&mut self) {
        let registry = self.environment.get("YARN_NPM_REGISTRY_SERVER");
        self.sources.add(registry.map(|url| ("npmRegistryServer", url.to_string_lossy())));
        let folders = Vec::from_iter(self.cwd.ancestors().map(Path::to_owned).chain(self.home()));
        self.files(folders.iter().map(|folder| folder.join(".yarnrc.yml")));
    }

    fn uv(&mut self, call: &Call, invocation: &Invocation) {
        self.variables(&["uv_"]);
        if let Some(only) = self.named("config-file") {
            return self.files([only]);
        }
        let is_off =
            self.sources.first(&["no-config"]).is_some_and(|it| !["0", "false"].contains(&it));
        if is_off || invocation.values(&["--no-config"]).next().is_some() {
            return;
        }
        // A tool belongs to the user, so only `uv run` reads the project's files.
        if call.launcher == Launcher::Uv && invocation.operands.first() == Some(&"run") {
            let project =
                self.named("project").or(self.named("directory")).unwrap_or(self.cwd.clone());
            self.files(
                project.ancestors().flat_map(|it| [it.join("uv.toml"), it.join("pyproject.toml")]),
            );
        }
        self.files(self.config_folders().into_iter().map(|folder| folder.join("uv/uv.toml")));
    }

    fn pip(&mut self, invocation: &Invocation) {
        let words = invocation.values(&["--pip-args"]).flat_map(str::split_whitespace);
        let words = Vec::from_iter(words.map(str::to_owned));
        self.options(&Invocation::read(&words, &PIP, usize::MAX));
        self.variables(&["pip_"]);
        let named = self.sources.first(&["config-file"]);
        if named.is_some_and(|file| ["/dev/null", "nul"].contains(&file)) {
            return;
        }
        let name = if cfg!(windows) { "pip/pip.ini" } else { "pip/pip.conf" };
        let users = ["Library/Application Support/pip/pip.conf", ".pip/pip.conf", "pip/pip.ini"];
        let systems =
            ["/Library/Application Support/pip/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/pip.conf"];
        self.files(self.named("config-file"));
        self.files(self.home().into_iter().flat_map(|home| users.map(|file| home.join(file))));
        self.files(self.config_folders().into_iter().map(|folder| folder.join(name)));
        self.files(systems.map(PathBuf::from));
    }

    fn options(&mut self, invocation: &Invocation) {
        self.sources.add(invocation.options.iter().rev().map(|(option, value)| {
            let long = match option.as_str() {
                "-i" => "index-url",
                "-f" => "find-links",
                "--reg" => "registry",
                other => other,
            };
            (long, value)
        }));
    }

    fn variables(&mut self, prefixes: &[&str]) {
        for prefix in prefixes {
            self.sources.add(self.environment.iter().filter_map(|(name, value)| {
                let key = name.to_ascii_lowercase().strip_prefix(prefix)?.to_owned();
                Some((key, value.to_string_lossy()))
            }));
        }
    }

    fn files(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for text in paths.into_iter().filter_map(|it| storage::read_text(&it, MAX_FILE_BYTES).ok())
        {
            self.sources.add(file::settings(&text).into_iter().rev());
        }
    }

    /// The path that a setting so far gives.
    fn named(&self, key: &str) -> Option<PathBuf> {
        Some(self.cwd.join(expand_home(self.sources.first(&[key])?)))
    }

    fn under(&self, variable: &str, rest: &str) -> Option<PathBuf> {
        Some(Path::new(self.environment.get(variable)?).join(rest))
    }

    fn home(&self) -> Option<PathBuf> {
        self.under(if cfg!(windows) { "USERPROFILE" } else { "HOME" }, "")
    }

    /// The user's, and then the system's.
    fn config_folders(&self) -> Vec<PathBuf> {
        if cfg!(windows) {
            return ["APPDATA", "PROGRAMDATA"].iter().filter_map(|it| self.under(it, "")).collect();
        }
        let users = self.under("XDG_CONFIG_HOME", "").or_else(|| self.under("HOME", ".config"));
        let systems = self.environment.get("XDG_CONFIG_DIRS").into_iter();
        users
            .into_iter()
            .chain(systems.flat_map(std::env::split_paths))
            .chain(["/etc".into()])
            .collect()
    }
}
