//! What a host plugs into OAuth, and what its login handler sees.

use std::{
    error::Error,
    fmt, io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use super::store::{DynStore, MemoryStore};
use crate::{settings::oauth::Flow, util::unwind::blocking};

pub(crate) type HandlerFuture =
    Pin<Box<dyn Future<Output = Result<Answer, Box<dyn Error + Send + Sync>>> + Send>>;
pub(crate) type LoginHandler = Arc<dyn Fn(Prompt) -> HandlerFuture + Send + Sync>;

/// Shared by all of a host's servers.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub store: Option<Arc<dyn DynStore>>,
    pub handler: Option<LoginHandler>,
    /// What a consent page calls the host, unless the server's `client_name` says otherwise.
    pub host_name: Option<String>,
    /// Held while the handler runs: a person attends to one login at a time.
    pub(super) login_lock: Arc<tokio::sync::Mutex<()>>,
    pub(super) memory: Arc<MemoryStore>,
    changes: Arc<AtomicU64>,
}

impl Hooks {
    /// Counts this host's own logins and logouts, which its servers see at once.
    pub(super) fn changes(&self) -> u64 {
        self.changes.load(SeqCst)
    }

    pub(super) fn count_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hooks").finish_non_exhaustive()
    }
}

/// What to show a person, so that they can log in.
#[derive(Clone)]
pub struct Prompt {
    pub(super) server: String,
    pub(super) flow: Flow,
    pub(super) url: String,
    pub(super) user_code: Option<String>,
}

impl Prompt {
    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The flow under way. [`Flow::Paste`] can only end with [`Answer::Pasted`].
    pub fn flow(&self) -> Flow {
        self.flow
    }

    /// The page on which to log in. It is https, or loopback if the server is.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// In the device flow, the code to enter or compare on that page.
    pub fn user_code(&self) -> Option<&str> {
        self.user_code.as_deref()
    }

    /// Opens the page in the program that `BROWSER` names, or else in the system's browser.
    ///
    /// Cancel safety: the browser may open all the same.
    ///
    /// # Errors
    ///
    /// No browser could be started.
    pub async fn open_browser(&self) -> io::Result<()> {
        let url = self.url.clone();
        blocking(move || match std::env::var("BROWSER") {
            Ok(program) if !program.is_empty() => {
                open::with_detached(&url, program).or_else(|_| open::that_detached(&url))
            }
            _ => open::that_detached(&url),
        })
        .await?
    }
}

/// Leaves out the URL and the code, which belong to one person's login.
impl fmt::Debug for Prompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, flow, .. } = self;
        f.debug_struct("Prompt").field("server", server).field("flow", flow).finish_non_exhaustive()
    }
}

/// What became of a [`Prompt`].
#[derive(Clone)]
#[non_exhaustive]
pub enum Answer {
    /// The person has it. The login ends when their browser comes back, or their code is approved.
    Shown,
    /// The address at which the person's browser ended up.
    Pasted(String),
}

/// Leaves out the address, which holds an authorization code.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Shown => "Shown",
            Self::Pasted(_) => "Pasted(..)",
        })
    }
}
