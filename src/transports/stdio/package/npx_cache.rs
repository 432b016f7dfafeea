//! Finds a package in npm's `_npx` cache, to run it without npm. In any doubt it finds nothing.
//!
//! Everything here blocks.

use std::{
    collections::BTreeMap,
    env,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, de::IgnoredAny};
use sha2::{Digest, Sha512};

use super::spec::{Package, exact_semver};
use crate::{
    transports::stdio::{launch_plan::LaunchPlan, lookup},
    util::{host_env::expand_home, storage},
};

/// Far more than a `package.json` or an `.npmrc` needs.
const MAX_FILE_BYTES: u64 = 1 << 20;
const CONFIG_PREFIX: &str = "npm_config_";
/// How long a package runs from the cache before npx looks for a newer version.
const UPDATE_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// Offline, npm runs what it has, but by default only after more than a minute of retries.
const IMPATIENCE: [(&str, &str); 2] =
    [("npm_config_fetch_retries", "0"), ("npm_config_fetch_timeout", "10000")];

/// The version of a package that npx installed when it was last named without one.
pub(super) struct CachedPackage {
    pub package: Package,
    modules: PathBuf,
    bin: Option<Bin>,
}

#[derive(Deserialize)]
struct Manifest {
    name: Option<String>,
    version: Option<String>,
    bin: Option<Bin>,
    #[serde(default)]
    dependencies: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Bin {
    Named(BTreeMap<String, String>),
    /// A path alone, which takes the package's name.
    Only(String),
}

/// Looks for a package that the arguments name without a version, a range or a tag.
pub(super) fn find(plan: &LaunchPlan, package: &Package) -> Option<CachedPackage> {
    let name = package.name.as_str();
    if package.version.is_some()
        || !plan.args.iter().any(|arg| arg == name)
        || is_installed_nearer(plan, name)
    {
        return None;
    }
    read_install(&cache_dir(plan)?.join("_npx").join(slot(name)), package)
}

/// npm names an install by the text that asked for it, so `name@1.0.0` and `name` never share one.
fn slot(spec: &str) -> String {
    Sha512::digest(spec)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl CachedPackage {
    /// The plan that runs the package's one program, if `plan` is `npx -y PACKAGE` and no more.
    pub fn shortcut(&self, plan: &LaunchPlan) -> Option<LaunchPlan> {
        let [yes, name, own_args @ ..] = plan.args.as_slice() else { return None };
        if (yes != "-y" && yes != "--yes") || *name != *self.package.name {
            return None;
        }
        let links = self.modules.join(".bin");
        let (link, target) = self.only_bin()?;
        // On Windows only the link is a program. npm makes none if `bin-links` is off.
        let files = [links.join(link), self.modules.join(&self.package.name).join(target)];
        let program =
            files.iter().find_map(|file| lookup::find(file, &plan.environment, &links).ok())?;
        let path = env::split_paths(lookup::search_path(&plan.environment));
        let mut direct = plan.clone();
        direct.environment.set("PATH", env::join_paths([links].into_iter().chain(path)).ok()?);
        (direct.program, direct.args) = (program, own_args.to_vec());
        Some(direct)
    }

    /// Whether it is npx's turn. If so, it is not again for a day, even if this run fails.
    ///
    /// The install's own manifest keeps the time, so every host of the user shares it.
    pub fn begin_update(&self) -> bool {
        let manifest = self.modules.with_file_name("package.json");
        let last = manifest.metadata().and_then(|metadata| metadata.modified());
        last.is_ok_and(|last| is_due(last, SystemTime::now())) && storage::touch(&manifest).is_ok()
    }

    /// The name of the one program, and its file within the package.
    fn only_bin(&self) -> Option<(&str, &str)> {
        let (name, target) = match self.bin.as_ref()? {
            Bin::Only(target) => (self.package.name.rsplit('/').next()?, target),
            Bin::Named(bins) if bins.len() == 1 => {
                bins.iter().map(|(name, target)| (name.as_str(), target)).next()?
            }
            Bin::Named(_) => return None,
        };
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        let is_sound =
            lookup::is_bare(name.as_ref()) && Path::new(target).components().all(stays_inside);
        is_sound.then_some((name, target))
    }
}

/// A time far in the future is due too: a clock that was set back must not hold up a fix.
fn is_due(last: SystemTime, now: SystemTime) -> bool {
    now.duration_since(last).unwrap_or_else(|ahead| ahead.duration()) >= UPDATE_INTERVAL
}

/// `plan`, with an npx that soon gives up on its registry.
pub(super) fn impatient(plan: &LaunchPlan) -> LaunchPlan {
    let mut plan = plan.clone();
    IMPATIENCE.iter().for_each(|(name, value)| plan.environment.set(name, value));
    plan
}

/// npm writes an install's top-level `package.json` last, so one that was cut short does not count.
fn read_install(install: &Path, package: &Package) -> Option<CachedPackage> {
    let name = &package.name;
    if !read_manifest(install)?.dependencies.keys().eq([name]) {
        return None;
    }
    let modules = install.join("node_modules");
    let installed = read_manifest(&modules.join(name))?;
    // Another name means that the package was installed through an alias.
    if installed.name.is_some_and(|real| real != *name) {
        return None;
    }
    let version = Some(exact_semver(&installed.version?)?.to_owned());
    let package = Package { version, ..package.clone() };
    Some(CachedPackage { package, modules, bin: installed.bin })
}

fn read_manifest(directory: &Path) -> Option<Manifest> {
    let text = storage::read_text(&directory.join("package.json"), MAX_FILE_BYTES).ok()?;
    serde_json::from_str(&text).ok()
}

/// npx prefers the project's own copy, or a global one, to its cache.
fn is_installed_nearer(plan: &LaunchPlan, name: &str) -> bool {
    let holds = |root: &Path| {
        let modules = root.join("node_modules");
        modules.join(name).exists() || modules.join(".bin").join(name).exists()
    };
    let is_the_project = |root: &Path| matches!(read_manifest(root), Some(Manifest { bin: Some(Bin::Named(bins)), .. }) if bins.contains_key(name));
    let beside_npx = plan.program.parent().unwrap_or(&plan.program);
    let roaming = plan.environment.get("APPDATA").map(|data| Path::new(data).join("npm"));
    plan.directory().ancestors().any(|root| holds(root) || is_the_project(root))
        || [beside_npx.join("../lib"), beside_npx.to_owned()]
            .into_iter()
            .chain(roaming)
            .any(|root| holds(&root))
}

/// Where npm would keep its cache. `None` if it is configured in ways that we do not follow.
fn cache_dir(plan: &LaunchPlan) -> Option<PathBuf> {
    let mut chosen = None;
    for (name, value) in plan.environment.iter() {
        match name.to_ascii_lowercase().strip_prefix(CONFIG_PREFIX) {
            Some("cache") => chosen = Some(plan.directory().join(expand_home(value))),
            Some(_) => return None,
            None => {}
        }
    }
    if chosen.is_some() {
        return chosen;
    }
    let variable = |name| plan.environment.get(name).map(PathBuf::from);
    let home = variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" })?;
    if plan.directory().ancestors().chain([home.as_path()]).any(npmrc_moves_packages) {
        return None;
    }
    Some(if cfg!(windows) {
        variable("LOCALAPPDATA")?.join("npm-cache")
    } else {
        home.join(".npm")
    })
}

fn npmrc_moves_packages(directory: &Path) -> bool {
    let npmrc = storage::read_text(&directory.join(".npmrc"), MAX_FILE_BYTES).unwrap_or_default();
    npmrc.lines().any(|line| {
        line.split_once('=').is_some_and(|(key, _)| matches!(key.trim(), "cache" | "prefix"))
    })
}
