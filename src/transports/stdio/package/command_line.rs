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

/// One run of a launcher.
pub(crate) struct Call {
    pub launcher: Launcher,
    /// The launcher's file name, as [`program_name`] spells it.
    pub program: String,
    pub args: Vec<String>,
    /// The words of wrappers and scripts that come before it. Some may set its variables.
    pub preamble: Vec<String>,
    pub place: Place,
}

/// Where a launcher's arguments are, among those of the command.
pub(crate) enum Place {
    /// From this index on.
    Arguments(usize),
    /// In the script at `index`, where the launcher's name and then each argument end at `ends`.
    Script { index: usize, ends: Vec<usize> },
}

/// The registry packages that a command would download. `None` if it runs no launcher.
pub(crate) fn packages(command: &OsStr, args: &[impl AsRef<OsStr>]) -> Option<Vec<Package>> {
    let calls = calls(command, args, false).into_iter();
    let launches: Vec<_> = calls.filter_map(|call| call.launcher.packages(&call.args)).collect();
    let mut seen = HashSet::new();
    let found = launches.iter().flatten().filter(|package| seen.insert(*package));
    (!launches.is_empty()).then(|| found.cloned().collect())
}

/// The launchers that a command runs, in order. `is_wrapper` vouches for a wrapper of any name.
pub(crate) fn calls(command: &OsStr, args: &[impl AsRef<OsStr>], is_wrapper: bool) -> Vec<Call> {
    let program = program_name(&command.to_string_lossy());
    let args: Vec<_> = args.iter().map(|arg| arg.as_ref().to_string_lossy().into_owned()).collect();
    if let Some(launcher) = Launcher::of(&program) {
        let place = Place::Arguments(0);
        return vec![Call { launcher, program, args, preamble: Vec::new(), place }];
    }
    if !is_wrapper && !WRAPPERS.split(' ').any(|wrapper| wrapper == program) {
        return Vec::new();
    }
    let scripts = args.iter().take_while(|arg| launcher_of(arg).is_none() || arg.contains(' '));
    let in_scripts = (0..scripts.count()).flat_map(|index| in_script(&args, index));
    in_scripts.chain(first_call(&[], &args, |at| Place::Arguments(at + 1))).collect()
}

fn in_script(args: &[String], index: usize) -> Vec<Call> {
    let (script, mut preamble) = (&args[index], args[..index].to_vec());
    let call = |command: Vec<&str>| {
        let words = command.into_iter();
        let words = words.map(|it| (shell::without_quotes(it), shell::range_of(it, script).end));
        let (words, ends): (Vec<_>, Vec<_>) = words.filter(|(word, _)| !word.is_empty()).unzip();
        let call =
            first_call(&preamble, &words, |at| Place::Script { index, ends: ends[at..].to_vec() });
        preamble.extend(words.into_iter().filter(|_| call.is_none()));
        call
    };
    shell::commands(script).filter_map(call).collect()
}

fn first_call(before: &[String], words: &[String], place: impl Fn(usize) -> Place) -> Option<Call> {
    let (at, launcher) =
        words.iter().enumerate().find_map(|(at, it)| Some((at, launcher_of(it)?)))?;
    Some(Call {
        launcher,
        program: program_name(&words[at]),
        args: words[at + 1..].to_vec(),
        preamble: [before, &words[..at]].concat(),
        place: place(at),
    })
}

fn launcher_of(word: &str) -> Option<Launcher> {
    // `NPX=/usr/bin/npx` sets a variable.
    Launcher::of(word).filter(|_| !word.contains('='))
}

#[cfg(test)]
mod tests;
