//! Finds the packages that a launcher, such as `npx` or `uvx`, would download and run.

use super::{
    arguments::{Invocation, Listed::WithValue, Syntax},
    spec::Package,
};

/// Every option of npm 11.19 that takes a value.
const NPM_VALUE_OPTIONS: &str = "-c -w -C -L -m --_auth --access --allow-directory --allow-file --allow-git \
    --allow-remote --allow-scripts --also --audit-level --auth-type --before --ca --cache --cache-max --cache-min \
    --cafile --call --cert --cidr --cpu --depth --diff --diff-dst-prefix --diff-src-prefix --diff-unified --editor \
    --enjoy-by --expect-result-count --expires --fetch-retries --fetch-retry-factor --fetch-retry-maxtimeout \
    --fetch-retry-mintimeout --fetch-timeout --git --globalconfig --heading --https-proxy --include \
    --init-author-email --init-author-name --init-author-url --init-license --init-module --init-type \
    --init-version --init.author.email --init.author.name --init.author.url --init.license --init.module \
    --init.version --install-strategy --key --libc --local-address --location --lockfile-version --loglevel \
    --logs-dir --logs-max --maxsockets --message --min-release-age --min-release-age-exclude --name --node-gyp \
    --node-options --noproxy --omit --only --orgs --orgs-permission --os --otp --pack-destination --package \
    --packages --packages-and-scopes-permission --password --prefix --preid --provenance-file --proxy --reg \
    --registry --replace-registry-host --save-prefix --sbom-format --sbom-type --scope --scopes --script-shell \
    --searchexclude --searchlimit --searchopts --searchstaleness --shell --tag --tag-version-prefix \
    --token-description --umask --user-agent --userconfig --viewer --which --workspace";
const UV_VALUE_OPTIONS: &str = "-w -c -b -i -f -P -C -p --from --with --with-editable --with-requirements --constraint \
    --constraints --build-constraint --build-constraints --override --overrides --env-file --python-platform \
    --torch-backend --index --default-index --index-url --extra-index-url --find-links --index-strategy \
    --keyring-provider --upgrade-package --upgrade-group --resolution --prerelease --prerelease-package \
    --fork-strategy --exclude-newer --exclude-newer-package --no-sources-package --reinstall-package --link-mode \
    --config-setting --config-settings --config-settings-package --no-build-isolation-package --no-build-package \
    --no-binary-package --cache-dir --refresh-package --python --python-preference --python-fetch --color \
    --allow-insecure-host --trusted-host --directory --project --config-file --preview-feature --preview-features";
/// What `uv run` has beyond those of `uv tool run`.
const UV_RUN_VALUE_OPTIONS: &str = "--extra --no-extra --group --no-group --only-group --no-editable-package --package --max-recursion-depth";
const PIPX_VALUE_OPTIONS: &str = "-i --spec --with --python --python-args --fetch-python --index-url --pip-args --cooldown --backend";

const NPM: Syntax = Syntax { listed: WithValue(&[NPM_VALUE_OPTIONS]), letters_cluster: false };
/// To npm itself, `-p` is `--parseable`.
const NPX: Syntax =
    Syntax { listed: WithValue(&[NPM_VALUE_OPTIONS, "-p --node-arg --npm"]), ..NPM };
const DLX: Syntax =
    Syntax { listed: WithValue(&["-p --package --allow-build --cwd --registry"]), ..NPM };
const UV: Syntax =
    Syntax { listed: WithValue(&[UV_VALUE_OPTIONS, UV_RUN_VALUE_OPTIONS]), letters_cluster: true };
const PIPX: Syntax = Syntax { listed: WithValue(&[PIPX_VALUE_OPTIONS]), ..UV };

/// A program that can fetch a server and run it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Launcher {
    Npx,
    Npm,
    /// What another package manager has in place of npx.
    Dlx,
    /// Such a package manager, with the subcommand for that.
    DlxBy(&'static str),
    Uvx,
    Uv,
    Pipx,
    Containers,
}

/// A program's name in lower case, without its directory or any of Windows' extensions.
pub(crate) fn program_name(command: &str) -> String {
    let file = command.rsplit(['/', '\\']).next().unwrap_or(command).to_ascii_lowercase();
    let name = [".cmd", ".exe", ".bat"].iter().find_map(|extension| file.strip_suffix(extension));
    name.unwrap_or(&file).to_owned()
}

impl Launcher {
    pub fn of(command: &str) -> Option<Self> {
        Some(match &*program_name(command) {
            "npx" => Self::Npx,
            "npm" => Self::Npm,
            "bunx" | "pnpx" | "pnx" => Self::Dlx,
            "pnpm" | "yarn" => Self::DlxBy("dlx"),
            "bun" => Self::DlxBy("x"),
            "uvx" => Self::Uvx,
            "uv" => Self::Uv,
            "pipx" => Self::Pipx,
            "docker" | "podman" => Self::Containers,
            _ => return None,
        })
    }

    /// The launcher's own options and operands among `args`.
    pub fn read(self, args: &[String]) -> Invocation<'_> {
        let read = |syntax, operands| Invocation::read(args, syntax, operands);
        match self {
            Self::Npx => read(&NPX, 1),
            Self::Npm => read(&NPM, usize::MAX),
            Self::Dlx => read(&DLX, 1),
            Self::DlxBy(_) => read(&DLX, 2),
            Self::Uvx => read(&UV, 1),
            Self::Uv if read(&UV, 1).operands == ["tool"] => read(&UV, 3),
            Self::Uv => read(&UV, 2),
            Self::Pipx => read(&PIPX, 2),
            Self::Containers => read(&NPM, 0),
        }
    }

    /// The registry packages that `args` name, first the one that is run. `None` if they ask the
    /// program for something other than a launch.
    pub fn packages(self, args: &[String]) -> Option<Vec<Package>> {
        let call = self.read(args);
        match self {
            Self::Npx | Self::Dlx => npm_packages(&call, &[]),
            Self::Npm => npm_exec_packages(call),
            Self::DlxBy(subcommand) => npm_packages(&call, &[subcommand]),
            Self::Uvx => uv_packages(&call, &[]),
            Self::Uv => uv_packages(&call, &["tool", "run"])
                .or_else(|| uv_packages(&call, &["tool", "uvx"]))
                .or_else(|| uv_run_packages(call)),
            Self::Pipx => pipx_packages(&call),
            Self::Containers => args.iter().any(|arg| arg == "run").then(Vec::new),
        }
    }
}

fn npm_packages(call: &Invocation, subcommand: &[&str]) -> Option<Vec<Package>> {
    let program = call.operands.strip_prefix(subcommand)?.first();
    let specs = call.values_or(&["-p", "--package"], program);
    Some(specs.into_iter().filter_map(Package::npm).collect())
}

/// Unlike npx, npm reads options up to `--`, and lets a switch have a value.
fn npm_exec_packages(mut call: Invocation) -> Option<Vec<Package>> {
    call.operands.retain(|operand| !matches!(*operand, "true" | "false"));
    let ["exec" | "exe" | "x", rest @ ..] = call.operands.as_slice() else { return None };
    Some(
        call.values_or(&["--package"], rest.first()).into_iter().filter_map(Package::npm).collect(),
    )
}

fn uv_packages(call: &Invocation, subcommand: &[&str]) -> Option<Vec<Package>> {
    let program = call.operands.strip_prefix(subcommand)?.first();
    let added = call.values(&["-w", "--with"]).flat_map(split_requirements);
    let specs = call.values_or(&["--from"], program).into_iter().chain(added);
    // `uvx python` runs an interpreter, not a package of that name.
    Some(specs.filter_map(Package::python).filter(|package| package.name != "python").collect())
}

/// The program is the project's own, so only `--with` names packages.
fn uv_run_packages(mut call: Invocation) -> Option<Vec<Package>> {
    call.operands.truncate(1);
    uv_packages(&call, &["run"])
}

fn pipx_packages(call: &Invocation) -> Option<Vec<Package>> {
    let is_path = call.values(&["--path"]).next().is_some();
    let app = call.operands.strip_prefix(&["run"])?.first();
    let app = app.filter(|app| !is_path && !app.ends_with(".py"));
    let specs = call.values_or(&["--spec"], app).into_iter().chain(call.values(&["--with"]));
    Some(specs.filter_map(Package::python).collect())
}

/// Splits `a,b[x,y]>=1,<2` at the commas that come before a new name.
fn split_requirements(list: &str) -> Vec<&str> {
    let (mut requirements, mut start, mut in_extras) = (Vec::new(), 0, false);
    for (at, c) in list.char_indices() {
        match c {
            '[' | ']' => in_extras = c == '[',
            ',' if !in_extras && list[at + 1..].trim_start().starts_with(char::is_alphanumeric) => {
                requirements.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    requirements.push(&list[start..]);
    requirements
}
