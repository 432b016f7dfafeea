//! Tells when the files under some paths have changed.
//!
//! It compares their times and sizes, so it follows a file or a directory that is replaced, and
//! opening a file is no change. On Linux, `inotify` says when to compare. Elsewhere a timer does.

#[cfg(target_os = "linux")]
mod inotify;

use std::{
    fs,
    hash::{DefaultHasher, Hash as _, Hasher as _},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    task::{JoinSet, spawn_blocking},
    time::sleep,
};

/// The time between two comparisons.
const TICK: Duration = Duration::from_millis(250);
/// Besides hidden ones. They are large, or a server writes to them as it starts.
const IGNORED_DIRECTORIES: [&str; 2] = ["node_modules", "__pycache__"];
/// Of logs, and of what editors write between saves.
const IGNORED_ENDINGS: [&str; 4] = [".log", ".swp", "~", "#"];

pub struct Changes {
    changed: Arc<Notify>,
    /// Dropping it ends the scans.
    _scans: JoinSet<()>,
}

struct Scanner {
    roots: Vec<PathBuf>,
    #[cfg(target_os = "linux")]
    inotify: inotify::Inotify,
}

impl Changes {
    /// Make it before the files are first read, or a change in between is missed.
    pub fn under(roots: Vec<PathBuf>) -> Self {
        let (changed, mut scans) = (Arc::<Notify>::default(), JoinSet::new());
        if !roots.is_empty() {
            let scanner = Arc::new(Scanner {
                roots,
                #[cfg(target_os = "linux")]
                inotify: inotify::Inotify::new(),
            });
            scans.spawn(report(scanner.digest(), scanner, changed.clone()));
        }
        Self { changed, _scans: scans }
    }

    /// Resolves once for all the changes since it last did. Cancel safe.
    pub async fn next(&self) {
        self.changed.notified().await;
    }
}

/// A change counts once two scans agree, so that a file is not read while half written.
async fn report(mut reported: u64, scanner: Arc<Scanner>, changed: Arc<Notify>) {
    let mut seen = reported;
    loop {
        #[cfg(target_os = "linux")]
        if seen == reported {
            scanner.inotify.next().await;
        }
        sleep(TICK).await;
        let scanner = scanner.clone();
        let Ok(digest) = spawn_blocking(move || scanner.digest()).await else { return };
        if digest == seen && digest != reported {
            reported = digest;
            changed.notify_one();
        }
        seen = digest;
    }
}

impl Scanner {
    /// Of every file's path, time and size, in any order. Blocks.
    fn digest(&self) -> u64 {
        #[cfg(target_os = "linux")]
        self.roots.iter().for_each(|root| self.inotify.watch_root(root));
        let (mut left, mut digest) = (self.roots.clone(), 0_u64);
        while let Some(path) = left.pop() {
            let Ok(found) = fs::metadata(&path) else { continue };
            if !found.is_dir() {
                #[cfg(target_os = "linux")]
                if path.is_symlink() {
                    self.inotify.watch_root(&path);
                }
                let mut hasher = DefaultHasher::new();
                (&path, found.modified().ok(), found.len()).hash(&mut hasher);
                // A build may set the mode last.
                #[cfg(unix)]
                std::os::unix::fs::MetadataExt::mode(&found).hash(&mut hasher);
                digest = digest.wrapping_add(hasher.finish());
            } else if self.roots.contains(&path) || !is_ignored_directory(&path) {
                #[cfg(target_os = "linux")]
                self.inotify.watch(&path);
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                left.extend(entries.map(|entry| entry.path()).filter(|it| !is_ignored(it)));
            }
        }
        digest
    }
}

/// A link could lead in a circle.
fn is_ignored_directory(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || IGNORED_DIRECTORIES.contains(&&*name) || path.is_symlink()
}

fn is_ignored(path: &Path) -> bool {
    IGNORED_ENDINGS.iter().any(|it| path.as_os_str().as_encoded_bytes().ends_with(it.as_bytes()))
}
