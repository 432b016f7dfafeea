//! What happens before a launcher, such as `npx` or `uvx`, fetches a package and runs it.
//!
//! `command_line` finds the `launcher`, whose `arguments` name each package as a `spec`. `malware`
//! checks those, and `npx_cache` finds one that is installed already.

mod arguments;
mod command_line;
mod launcher;
#[cfg(feature = "http")]
mod malware;
mod npx_cache;
mod spec;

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

/// The packages that a launcher would fetch, and a plan that runs a cached one without it.
pub(super) struct PackageLaunch {
    pub packages: Vec<Package>,
    pub shortcut: Option<LaunchPlan>,
}

impl PackageLaunch {
    /// `named` are the packages of the entry's command, which a host may have wrapped in `plan`.
    /// What runs in a sandbox has a cache of its own, so that gets no shortcut. Blocks.
    pub fn of(plan: &LaunchPlan, named: Vec<Package>) -> Self {
        let launcher = Launcher::of(&plan.program.to_string_lossy()).filter(|_| !plan.is_wrapped);
        let cached = match (launcher, named.as_slice()) {
            (Some(Launcher::Npx | Launcher::Npm), [package]) => npx_cache::find(plan, package),
            _ => None,
        };
        let Some(cached) = cached else { return Self { packages: named, shortcut: None } };
        match cached.shortcut(plan) {
            Some(shortcut) => Self { packages: vec![cached.package], shortcut: Some(shortcut) },
            // npx runs the cached version if it is still the newest, and otherwise one we cannot know.
            None => Self { packages: [vec![cached.package], named].concat(), shortcut: None },
        }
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
