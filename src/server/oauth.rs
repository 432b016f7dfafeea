//! The OAuth methods of the builder.

use super::Server;
use crate::settings::oauth::{OAuth, OAuthMode, OAuthSettings};

impl Server {
    /// Turns OAuth on, with these settings.
    ///
    /// Without this call a 401 turns it on too, unless an `Authorization` header is configured.
    pub fn oauth(mut self, options: OAuth) -> Self {
        self.settings.oauth = OAuthSettings { mode: OAuthMode::On, options };
        self
    }

    /// Never uses OAuth, not even after a 401.
    pub fn no_oauth(mut self) -> Self {
        self.settings.oauth = OAuthSettings { mode: OAuthMode::Off, options: OAuth::new() };
        self
    }
}
