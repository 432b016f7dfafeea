//! Reaches the engine that a launch uses, by running the launch's own command with other words in
//! place of `run`. So the same wrappers, variables and options choose the engine.

use std::{ffi::OsString, io};

use super::variables;
use crate::{
    settings::Identity,
    transports::stdio::{
        launch_plan::LaunchPlan, package::program_name, process_tree::ProcessTree,
    },
    util::shell,
};

/// The commands of a script that prepare the shell for later ones. No other is run again.
const PREPARING: [&str; 7] = [".", "cd", "eval", "export", "set", "source", "unset"];
/// These open a compound command, whose end is cut off.
const OPENING: [&str; 8] = ["!", "{", "do", "elif", "else", "if", "then", "while"];
const ID_DIGITS: usize = 64;

pub(super) struct Client {
    pub plan: LaunchPlan,
    /// The argument at whose end a request belongs. Without one, its words are further arguments.
    pub script: Option<usize>,
}

impl Client {
    /// For a client whose subcommand is the argument at `index`.
    pub fn in_arguments(mut plan: LaunchPlan, index: usize) -> Self {
        plan.args.truncate(index);
        Self { plan, script: None }
    }

    /// For a client in the script at `index`, which is `start` up to the subcommand.
    pub fn in_script(mut plan: LaunchPlan, index: usize, start: &str) -> Self {
        let is_cmd = program_name(&plan.program.to_string_lossy()) == "cmd";
        plan.args[index] = without_other_work(start, if is_cmd { "&" } else { ";" }).into();
        Self { plan, script: Some(index) }
    }

    /// The same for two clients that reach one engine in one way.
    pub fn engine(&self) -> Identity {
        let LaunchPlan { program, args, environment, .. } = &self.plan;
        let words = args.iter().map(OsString::as_os_str).chain([program.as_os_str()]);
        let chosen = environment.iter().filter(|(name, _)| variables::chooses_engine(name));
        let words = words.chain(chosen.flat_map(|(name, value)| [name.as_ref(), value]));
        Identity::of(words.map(|word| ("word", word.as_encoded_bytes())))
    }

    /// Gives the container ids that the client prints. A shell's profile may print other lines.
    pub async fn ask(&self, request: &str) -> io::Result<Vec<String>> {
        let mut plan = self.plan.clone();
        match self.script {
            Some(index) => plan.args[index].push(format!(" {request}")),
            None => plan.args.extend(request.split(' ').map(OsString::from)),
        }
        let output = ProcessTree::output(plan.command().into()).await?;
        let is_id =
            |it: &&str| it.len() == ID_DIGITS && it.bytes().all(|it| it.is_ascii_hexdigit());
        Ok(String::from_utf8_lossy(&output).lines().filter(is_id).map(str::to_owned).collect())
    }
}

/// The last command of `script`, after those that prepare for it.
fn without_other_work(script: &str, separator: &str) -> String {
    let masked = without_substitutions(script);
    let mut commands = shell::commands(&masked).filter(|words| !words.is_empty()).peekable();
    let mut kept = Vec::new();
    while let Some(words) = commands.next() {
        let words = words.into_iter().map(|word| &script[shell::range_of(word, &masked)]);
        let words: Vec<_> = words.skip_while(|word| OPENING.contains(word)).collect();
        let prepares = words.first().is_some_and(|first| PREPARING.contains(first))
            || words.first().is_some_and(|first| first.starts_with("$env:"))
            || words.last().is_some_and(|_| words.iter().all(|word| assigned(word).is_some()));
        if prepares || commands.peek().is_none() {
            kept.push(Vec::from_iter(words.into_iter().map(without_secret_lookup)).join(" "));
        }
    }
    kept.join(separator)
}

/// Masks each `$(…)` with as many plain characters, so that it stays within its word.
fn without_substitutions(script: &str) -> String {
    let mut masked = script.to_owned();
    while let Some(start) = masked.rfind("$(") {
        let length = masked[start..].find(')').map_or(1, |end| end + 1);
        masked.replace_range(start..start + length, &"_".repeat(length));
    }
    masked
}

/// `TOKEN=$(vault read …)` is slow, and may ask a person. The engine does not need it.
fn without_secret_lookup(word: &str) -> &str {
    match assigned(word) {
        Some(name) if word.contains("$(") && name != "PATH" && !variables::is_clients(name) => {
            &word[..=name.len()]
        }
        _ => word,
    }
}

/// The name in `NAME=value`.
fn assigned(word: &str) -> Option<&str> {
    let (name, _) = word.split_once('=')?;
    name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_').then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_prepares_for_the_client_runs_again() {
        for (script, again) in [
            ("docker rm -f old; docker pull x && exec docker -H \"$1\"", "exec docker -H \"$1\""),
            (". ./env; cd 'a b' && S=1; tee log | A=b docker", ". ./env;cd 'a b';S=1;A=b docker"),
            ("if true; then (docker", "docker"),
            ("eval $(kube env $(id)); docker", "eval $(kube env $(id));docker"),
            (
                "export T=\"$(ask)\"; DOCKER_HOST=$(a b) docker",
                "export T=;DOCKER_HOST=$(a b) docker",
            ),
        ] {
            assert_eq!(without_other_work(script, ";"), again);
        }
    }
}
