//! Finds the launchers in a command line, also behind a shell or another wrapper.

use std::{collections::HashSet, ffi::OsStr};

use super::{
    launcher::{Launcher, program_name},
    spec::Package,
};
use crate::util::shell;

/// Programs that run their arguments as a command.
const WRAPPERS: &str =
    "cmd powershell pwsh wsl sh bash dash zsh fish env nice nohup setsid stdbuf timeout";

/// The registry packages that a command would download. `None` if it runs no launcher.
pub(crate) fn packages(command: &OsStr, args: &[impl AsRef<OsStr>]) -> Option<Vec<Package>> {
    let command = command.to_string_lossy();
    let args: Vec<_> = args.iter().map(|arg| arg.as_ref().to_string_lossy().into_owned()).collect();
    let name = program_name(&command);
    let mut found = if WRAPPERS.split(' ').any(|wrapper| wrapper == name) {
        behind_a_wrapper(&args)
    } else {
        Launcher::of(&command)?.packages(&args)
    }?;
    let mut seen = HashSet::new();
    found.retain(|package| seen.insert(package.clone()));
    Some(found)
}

/// The launcher is one of the arguments, or in a script that one of them holds.
fn behind_a_wrapper(args: &[String]) -> Option<Vec<Package>> {
    let scripts = args.iter().take_while(|arg| launcher_of(arg).is_none() || arg.contains(' '));
    let commands = scripts.flat_map(|script| shell::commands(script));
    let in_scripts = commands.filter_map(|words| {
        let words = words.into_iter().map(shell::without_quotes).filter(|word| !word.is_empty());
        first_launch(&words.collect::<Vec<_>>())
    });
    let launches: Vec<_> = in_scripts.chain(first_launch(args)).collect();
    (!launches.is_empty()).then(|| launches.concat())
}

fn first_launch(words: &[String]) -> Option<Vec<Package>> {
    let mut words = words.iter();
    words.find_map(|word| launcher_of(word))?.packages(words.as_slice())
}

fn launcher_of(word: &str) -> Option<Launcher> {
    // `NPX=/usr/bin/npx` sets a variable.
    Launcher::of(word).filter(|_| !word.contains('='))
}

#[cfg(test)]
mod tests;
