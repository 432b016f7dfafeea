//! Finds each `run` of an engine's client in a command line, and labels its container.

use std::ffi::OsString;

use super::{Container, Removal, client::Client, variables};
use crate::{
    transports::stdio::{
        launch_plan::LaunchPlan,
        package::{Invocation, Launcher, Listed, Place, Syntax, calls},
    },
    util::redaction::Secrets,
};

/// The options of Docker and podman that come before the subcommand and take no value.
const GLOBAL_SWITCHES: &str = "-D -h -r -v --debug --help --noout --remote --syslog --tls --tlsverify \
    --trace --transient-store --version";
/// Those of `run`.
const RUN_SWITCHES: &str = "-d -i -P -q -t --detach --disable-content-trust --env-host --help --http-proxy \
    --init --interactive --no-healthcheck --no-hostname --no-hosts --oom-kill-disable --passwd --privileged \
    --publish-all --quiet --read-only --read-only-tmpfs --replace --rm --rmi --rootfs --sig-proxy --tty \
    --unsetenv-all --use-api-socket";
const GLOBAL: Syntax = Syntax { listed: Listed::Switches(GLOBAL_SWITCHES), letters_cluster: true };
const RUN: Syntax = Syntax { listed: Listed::Switches(RUN_SWITCHES), ..GLOBAL };

/// A `run`, with its places counted in the client's arguments.
#[derive(Debug, PartialEq, Eq)]
struct Run {
    /// The options that choose the engine come before this.
    subcommand: usize,
    /// The options of `run` start here.
    options: usize,
    removal: Removal,
}

impl Run {
    /// `None` for any other subcommand, and with `--detach`, which asks to outlive the client.
    fn read(args: &[String]) -> Option<Self> {
        let subcommand = Invocation::read(args, &GLOBAL, 1).length.checked_sub(1)?;
        let words = |wanted: &[&str]| args[subcommand..].iter().take(wanted.len()).eq(wanted);
        let spelling = [&["run"][..], &["container", "run"]].into_iter().find(|it| words(it))?;
        let options = subcommand + spelling.len();
        let run = Invocation::read(&args[options..], &RUN, 1);
        let is_on = |names| {
            let is_false = |it: &str| ["0", "f", "false"].contains(&&*it.to_ascii_lowercase());
            run.values(names).last().is_some_and(|value| !is_false(value))
        };
        let removal = match run.values(&["--name"]).next() {
            _ if is_on(&["--rm"]) => Removal::WithAnonymousVolumes,
            Some(_) => Removal::WithoutVolumes,
            None => Removal::Kept,
        };
        (!is_on(&["-d", "--detach"])).then_some(Self { subcommand, options, removal })
    }
}

/// Gives `plan` the engine's variables and the labels, if it runs an engine's client.
pub(super) fn label_all(plan: &mut LaunchPlan, secrets: &Secrets) -> Vec<(Container, Client)> {
    let mut calls = calls(plan.program.as_ref(), &plan.args, plan.is_wrapped);
    calls.retain(|call| call.launcher == Launcher::Containers);
    if calls.is_empty() {
        return Vec::new();
    }
    variables::inherit(&mut plan.environment, std::env::vars_os(), secrets);
    let unlabelled = plan.clone();
    // From the last, so that each label leaves the places of the others as they are.
    let labelled = calls.iter().rev().filter_map(|call| {
        let Run { subcommand, options, removal } = Run::read(&call.args)?;
        let container = Container { launch: rand::random(), removal };
        let option = format!("--label={}", container.label());
        let client = match &call.place {
            Place::Arguments(first) => {
                plan.args.insert(first + options, option.into());
                Client::in_arguments(unlabelled.clone(), first + subcommand)
            }
            Place::Script { index, ends } => {
                let (before, after) = plan.args[*index].to_str()?.split_at(ends[options]);
                let start = &before[..ends[subcommand]];
                let client = Client::in_script(unlabelled.clone(), *index, start);
                plan.args[*index] = OsString::from(format!("{before} {option}{after}"));
                client
            }
        };
        Some((container, client))
    });
    labelled.collect()
}

#[cfg(test)]
mod tests {
    use super::{Removal::*, *};

    fn read(line: &str) -> Option<(usize, usize, Removal)> {
        let run = Run::read(&Vec::from_iter(line.split(' ').map(str::to_owned)))?;
        Some((run.subcommand, run.options, run.removal))
    }

    #[test]
    fn run_is_found_after_the_options_that_choose_the_engine() {
        assert_eq!(read("run -i image"), Some((0, 1, Kept)));
        assert_eq!(read("--context run -D container run -i image"), Some((3, 5, Kept)));
        assert_eq!(read("-Htcp://h --tlsverify --config=c run image"), Some((3, 4, Kept)));
    }

    #[test]
    fn only_the_options_before_the_image_decide_on_removal() {
        for (line, removal) in [
            ("run -ie A --rm --name n image", WithAnonymousVolumes),
            ("run --rm=false --name=n image", WithoutVolumes),
            ("run -e --rm image --name n -d", Kept),
        ] {
            assert_eq!(read(line), Some((0, 1, removal)), "{line}");
        }
    }

    #[test]
    fn no_other_subcommand_and_no_detached_container_is_ours() {
        for line in ["exec -i box run", "mcp gateway run", "start -ai run", "run -dp 80 db", "-H"] {
            assert_eq!(read(line), None, "{line}");
        }
    }
}
