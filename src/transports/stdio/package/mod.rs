//! What happens before a launcher, such as `npx` or `uvx`, fetches a package and runs it.
//!
//! `command_line` finds the `launcher`, whose `arguments` name each package as a `spec`. `malware`
//! checks those whose `source` is public, and `npx_cache` finds one that is installed already.

mod arguments;
mod command_line;
mod launcher;
#[cfg(feature = "http")]
mod malware;
mod npx_cache;
mod source;
mod spec;

use std::cell::LazyCell;

#[cfg(feature = "http")]
pub(super) use self::malware::MalwareChecker;
pub(super) use self::{
    arguments::{Invocation, Listed, Syntax},
    command_line::{Place, calls},
    launcher::{Launcher, program_name},
};
pub(crate) use self::{command_line::packages, spec::Package};
use super::launch_plan::LaunchPlan;
#[cfg(not(feature = "http"))]
use crate::{policy::Failure, settings::stdio::MalwareCheck, transports::Context};

/// The packages that a launcher would fetch, and a plan to try before the launcher's own.
#[derive(Default)]
pub(super) struct PackageLaunch {
    packages: Vec<Package>,
    /// The names of those that come from another source than the public registry.
    private: Vec<String>,
    pub shortcut: Option<LaunchPlan>,
}

impl PackageLaunch {
    /// The packages of the entry's own command, before a host wraps it. Blocks.
    pub fn named_by(plan: &LaunchPlan) -> Self {
        let mut launch = Self::default();
        for call in calls(plan.program.as_ref(), &plan.args, false) {
            let sources = LazyCell::new(|| source::gather(&call, plan));
            for package in call.launcher.packages(&call.args).unwrap_or_default() {
                if !sources.are_public_for(&package) {
                    tracing::debug!(%package, "not checked for malware: it has a source of its own");
                    launch.private.push(package.name.clone());
                }
                launch.packages.push(package);
            }
        }
        launch
    }

    /// Looks in npx's cache. What runs in a sandbox has its own, so that gets no shortcut. Blocks.
    pub fn with_cache(mut self, plan: &LaunchPlan, may_update: bool) -> Self {
        let launcher = Launcher::of(&plan.program.to_string_lossy()).filter(|_| !plan.is_wrapped);
        let cached = match (launcher, self.packages.as_slice()) {
            (Some(Launcher::Npx | Launcher::Npm), [package]) => npx_cache::find(plan, package),
            _ => None,
        };
        let Some(cached) = cached else { return self };
        self.shortcut = cached.shortcut(plan);
        match &mut self.shortcut {
            Some(shortcut) if may_update && cached.begin_update() => {
                *shortcut = npx_cache::impatient(plan);
            }
            Some(_) => self.packages.clear(),
            None => {}
        }
        // npx runs the cached version if it is still the newest, and otherwise one we cannot know.
        self.packages.insert(0, cached.package);
        self
    }

    /// Those that OSV may be asked about.
    pub fn public(&self) -> Vec<Package> {
        self.packages.iter().filter(|it| !self.private.contains(&it.name)).cloned().collect()
    }
}

/// Stands in for the malware check in a build that cannot make a request.
#[cfg(not(feature = "http"))]
pub(super) struct MalwareChecker {
    is_wanted: bool,
}

#[cfg(not(feature = "http"))]
impl MalwareChecker {
    pub fn new(context: &Context) -> Result<Self, Failure> {
        Ok(Self { is_wanted: context.settings.stdio.malware_check != MalwareCheck::Off })
    }

    pub async fn check(&self, package: &Package) -> Result<(), Failure> {
        if self.is_wanted {
            tracing::warn!(%package, "not checked for malware: that needs the `http` feature");
        }
        Ok(())
    }
}
