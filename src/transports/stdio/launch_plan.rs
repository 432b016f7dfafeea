//! Turns a server's settings into exactly what one attempt will run.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    environment::Environment,
    lookup::{self, LookupError},
};
use crate::{
    policy::{Failure, FailureKind},
    settings::{CLAUDE_DIRECTORIES, Identity, stdio::StdioSettings},
    transports::Context,
    util::{
        host_env::{
            expand_home,
            inherited::{is_inherited, is_proxy},
        },
        redaction::{Secrets, arguments::secrets_in_args, names::says_secret, password_in_url},
    },
};

/// Refuses what no system can pass to a program.
pub(super) fn check(settings: &StdioSettings) -> Result<(), Failure> {
    let StdioSettings { command, args, env, env_vars, cwd, .. } = settings;
    let mut texts = (args.iter().map(OsString::as_os_str).chain([command.as_os_str()]))
        .chain(cwd.iter().map(|cwd| cwd.as_os_str()))
        .chain(env.values().map(|value| value.expose().as_ref()));
    let bad_name =
        env.keys().chain(env_vars).find(|name| name.is_empty() || name.contains(['=', '\0']));
    let problem = if command.to_string_lossy().trim().is_empty() {
        "`command` is empty; name the program that runs the server".to_owned()
    } else if texts.any(|text| text.as_encoded_bytes().contains(&0)) {
        "`command`, `args`, `env` and `cwd` cannot hold a NUL character".to_owned()
    } else if let Some(name) = bad_name {
        let start = name.split_inclusive('=').next().unwrap_or_default();
        format!("`{start}` is not the name of a variable: one cannot be empty, or hold `=` or NUL")
    } else {
        return Ok(());
    };
    Err(Failure::new(FailureKind::InvalidSettings, problem))
}

/// A program, and all that it is started with.
#[derive(Clone)]
pub(super) struct LaunchPlan {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub environment: Environment,
    /// `None` means the host's working directory.
    pub cwd: Option<PathBuf>,
    /// The names of the variables that the entry sets or passes on.
    pub own_variables: Vec<String>,
    /// `program` is the host's wrapper, and the entry's command is among its arguments.
    pub is_wrapped: bool,
    /// That of the entry, whatever is done to the plan.
    pub identity: Identity,
}

impl LaunchPlan {
    /// The settings with `~` and the host's variables filled in. It reads no file.
    pub fn unchecked(Context { settings, host_env, .. }: &Context) -> Self {
        let stdio = &settings.stdio;
        let passed =
            stdio.env_vars.iter().filter_map(|name| Some((name.clone(), host_env.variable(name)?)));
        let given = stdio.env.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let own = BTreeMap::from_iter(passed.chain(given));
        let mut environment = Environment::inherited(env::vars_os());
        for (name, value) in env::vars_os().filter(|_| stdio.inherit_env) {
            name.to_str().inspect(|name| environment.set(name, value));
        }
        stdio.claude_directories.iter().for_each(|(name, value)| environment.set(name, value));
        own.keys().for_each(|name| environment.remove_proxy(name));
        own.iter().for_each(|(name, value)| environment.set(name, value));

        let expand = |path: &Path| match path.to_str().filter(|_| cfg!(windows)) {
            Some(text) => {
                expanded(environment.expand(text, |name| host_env.variable(name)).as_ref())
            }
            None => expanded(path),
        };
        let program = expand(stdio.command.as_ref());
        let cwd = [&host_env.default_cwd, &stdio.cwd].into_iter().flatten().map(|cwd| expand(cwd));
        let cwd = cwd.reduce(|default, own| default.join(own)).map(|cwd| host_cwd().join(cwd));

        let directory = cwd.clone().unwrap_or_else(host_cwd);
        let mut inputs: Vec<(_, OsString)> =
            vec![("command", program.clone().into()), ("cwd", directory.into())];
        inputs.extend(stdio.args.iter().map(|arg| ("arg", arg.clone())));
        for (name, value) in &own {
            inputs.extend([("name", name.into()), ("value", value.into())]);
        }
        let identity =
            Identity::of(inputs.iter().map(|(label, text)| (*label, text.as_encoded_bytes())));
        let (args, own_variables) = (stdio.args.clone(), own.into_keys().collect());
        Self { program, args, environment, cwd, own_variables, is_wrapped: false, identity }
    }

    /// The plan of an attempt, as the host's launch hook gets it.
    pub fn new(context: &Context) -> Self {
        let mut plan = Self::unchecked(context);
        register_secrets(&plan, &context.secrets);
        // A program needs its neighbours, as nvm's `npx` needs its `node`.
        if let Some(folder) = plan.program.parent().filter(|_| !lookup::is_bare(&plan.program)) {
            let folder = plan.directory().join(folder);
            lookup::append_to_path(&mut plan.environment, &folder);
        }
        plan
    }

    /// Checks the working directory and finds the program. Blocks.
    pub fn resolve(mut self, secrets: &Secrets) -> Result<Self, Failure> {
        // An entry must not be able to put a program of its own in the sandbox's place.
        let (environment, directory) = if self.is_wrapped {
            register_secrets(&self, secrets);
            (&Environment::inherited(env::vars_os()), host_cwd())
        } else {
            (&self.environment, self.directory())
        };
        if let Some(cwd) = &self.cwd {
            check_directory(cwd, secrets)?;
        }
        self.program = lookup::find(&self.program, environment, &directory).map_err(|error| {
            let message = self.explain(error, environment, &directory);
            Failure::new(FailureKind::CommandUnusable, secrets.scrub(&message))
        })?;
        Ok(self)
    }

    /// The directory that the child starts in.
    pub fn directory(&self) -> PathBuf {
        self.cwd.clone().unwrap_or_else(host_cwd)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(self.environment.iter());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    /// A program that cannot run is a permanent failure. A shortage, such as of memory, is not.
    pub fn spawn_failure(&self, error: io::Error, secrets: &Secrets) -> Failure {
        use io::ErrorKind::*;
        let (kind, advice) = match error.kind() {
            NotFound => {
                (FailureKind::CommandUnusable, "; check the interpreter that its `#!` line names")
            }
            PermissionDenied | NotADirectory | ArgumentListTooLong | InvalidInput => {
                (FailureKind::CommandUnusable, "")
            }
            _ if is_not_a_program(&error) => (
                FailureKind::CommandUnusable,
                "; it is not built for this machine, or is a script without a `#!` line",
            ),
            _ => (FailureKind::Other, ""),
        };
        let message = format!("cannot start `{}`: {error}{advice}", self.program.display());
        Failure::new(kind, secrets.scrub(&message)).with_source(error)
    }

    fn explain(&self, error: LookupError, environment: &Environment, directory: &Path) -> String {
        let command = self.program.display();
        let has_spaces = command.to_string().trim().contains(char::is_whitespace);
        let advice = if self.args.is_empty() && has_spaces {
            "`command` is the program alone, and its arguments belong in `args`"
        } else {
            "install it, or give its full path"
        };
        let problem = match error {
            LookupError::NotExecutable(file) if file.is_dir() => {
                format!("`{}` is a directory, not an executable file", file.display())
            }
            LookupError::NotExecutable(file) => {
                format!("`{}` is not executable; give it that permission", file.display())
            }
            LookupError::NotFound if lookup::is_bare(&self.program) => {
                let path = lookup::search_path(environment).display();
                format!("`{command}` was not found; {advice} (PATH is `{path}`)")
            }
            LookupError::NotFound if self.program.is_absolute() => {
                format!("`{command}` was not found; {advice}")
            }
            LookupError::NotFound => {
                format!("`{command}` was not found in `{}`; {advice}", directory.display())
            }
        };
        format!("the command {problem}")
    }
}

/// The program, as a bare name or an absolute path, and the directory that it would start in.
pub(crate) fn program_and_directory(context: &Context) -> (PathBuf, PathBuf) {
    let plan = LaunchPlan::unchecked(context);
    let (directory, program) = (plan.directory(), plan.program);
    let is_bare = lookup::is_bare(&program);
    (if is_bare { program } else { directory.join(program).components().collect() }, directory)
}

/// Expands `~`. Cache files are named by a digest of the result, so its spelling must not change.
fn expanded(path: &Path) -> PathBuf {
    if path.starts_with("~") { expand_home(path).components().collect() } else { path.to_owned() }
}

/// Empty if the host's directory has been deleted, which leaves paths as they are.
fn host_cwd() -> PathBuf {
    env::current_dir().unwrap_or_default()
}

fn register_secrets(plan: &LaunchPlan, secrets: &Secrets) {
    let is_public = |name, value| is_inherited(name, value) || CLAUDE_DIRECTORIES.contains(&name);
    for (name, value) in plan.environment.iter().filter(|(name, value)| !is_public(*name, *value)) {
        // Hiding all that a whole environment holds would make errors unreadable.
        let is_own = plan.own_variables.iter().any(|own| own == name);
        let text = value.to_string_lossy();
        if is_own || says_secret(name) || env::var_os(name).is_none_or(|ours| ours != value) {
            secrets.keep_named(name, &text);
        } else if !Path::new(value).is_absolute() {
            password_in_url(&text).inspect(|password| secrets.keep(password));
            secrets.keep_keys_in(&text);
        }
    }
    for (_, proxy) in plan.environment.iter().filter(|(name, _)| is_proxy(name)) {
        // A proxy is often written without its scheme.
        let proxy = proxy.to_string_lossy();
        let url = format!("://{}", proxy.split_once("://").map_or(&*proxy, |(_, rest)| rest));
        password_in_url(&url).inspect(|password| secrets.keep(password));
    }
    secrets_in_args(&plan.args).for_each(|(_, secret)| secrets.keep(secret));
}

fn check_directory(cwd: &Path, secrets: &Secrets) -> Result<(), Failure> {
    let error = match cwd.metadata() {
        Ok(metadata) if !metadata.is_dir() => io::ErrorKind::NotADirectory.into(),
        Ok(_) if !lookup::may_execute(cwd) => io::ErrorKind::PermissionDenied.into(),
        Ok(_) => return Ok(()),
        Err(error) => error,
    };
    let message =
        format!("cannot use the working directory `{}`: {error}; check `cwd`", cwd.display());
    Err(Failure::new(FailureKind::DirectoryUnusable, secrets.scrub(&message)).with_source(error))
}

#[cfg(unix)]
fn is_not_a_program(error: &io::Error) -> bool {
    rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::NOEXEC)
}

#[cfg(windows)]
fn is_not_a_program(error: &io::Error) -> bool {
    const ERROR_BAD_EXE_FORMAT: i32 = 193;
    const ERROR_EXE_MACHINE_TYPE_MISMATCH: i32 = 216;
    matches!(error.raw_os_error(), Some(ERROR_BAD_EXE_FORMAT | ERROR_EXE_MACHINE_TYPE_MISMATCH))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_starts_at_the_home_is_spelt_anew() {
        let home = crate::util::host_env::home_dir().unwrap().components().collect::<PathBuf>();
        assert_eq!(expanded("~".as_ref()).as_os_str(), home);
        assert_eq!(expanded("~/a//b/".as_ref()).as_os_str(), home.join("a/b"));
        for unchanged in ["~other/x", "a/~//x/"] {
            assert_eq!(expanded(unchanged.as_ref()).as_os_str(), unchanged);
        }
    }
}
