//! The path by which a host is to start this program.

use std::env;
use std::path::{Path, PathBuf};

use crate::{exit::Exit, output};

/// Parts of a path that a launcher or the system removes when it likes.
const CACHES: &[&str] = &[
    "/_npx/",
    "/dlx/",
    "/dlx-",
    "/bunx-",
    "/uv/archive-v",
    "/uv/cache/",
    "/uv/environments-v",
    "/pipx/.cache/",
    "/pipx/cache/",
    "/.cache/pipx/",
    "/caches/pipx/",
    "/fnm_multishells/",
    "/apptranslocation/",
];
const INSTALL: &str = "install it for good with `uv tool install FILE.whl`, \
    `npm install --global FILE.tgz` or `cargo install --locked --features cli --git URL`, \
    and run that copy";

/// An absolute path that will still work when a host reads it.
pub fn lasting_path() -> Result<String, Exit> {
    let own = env::current_exe()
        .map_err(|error| Exit::failed(format!("cannot find this program's path: {error}")))?;
    if is_in_a_cache(&own) {
        let path = own.display();
        return Err(Exit::failed(format!("{path} is in a cache, and will not last; {INSTALL}")));
    }
    let path = link_on_path(&own).unwrap_or(own);
    if path.starts_with(env::temp_dir()) {
        output::warning(&format!("{} is in a temporary folder; {INSTALL}", path.display()));
    }
    let text = path.to_str().filter(|text| !text.contains(['$', '{'])).ok_or_else(|| {
        let path = path.display();
        Exit::failed(format!("a host would misread the path {path}; move the program elsewhere"))
    })?;
    Ok(text.to_owned())
}

/// A package manager's link outlasts an upgrade, which the versioned folder behind it does not.
fn link_on_path(own: &Path) -> Option<PathBuf> {
    let (name, target) = (own.file_name()?, own.canonicalize().ok()?);
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| {
        path.is_absolute()
            && !is_in_a_cache(path)
            && path.canonicalize().is_ok_and(|it| it == target)
    })
}

fn is_in_a_cache(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase().replace('\\', "/");
    CACHES.iter().any(|cache| path.contains(cache))
}
