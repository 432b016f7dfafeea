//! Limits on reauthorization: for one message, and for one cause across messages.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::scopes::Scopes;
use crate::util::lock::Lock;

/// For one message, and for one cause. More would only annoy the user.
const MAX_LOGINS: usize = 3;
/// Room for those logins, a refresh, and tokens that other calls bring meanwhile.
const MAX_CHALLENGES: usize = 8;
/// After this long, a server that refused every new token may have been repaired.
const CAUSE_MEMORY: Duration = Duration::from_secs(3600);
/// A server that demands ever new scopes must not grow the list without end.
const MAX_REMEMBERED: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct LoginCause {
    pub issuer: String,
    /// `None` for a 401.
    pub missing: Option<Scopes>,
}

/// One server's recent logins whose token has not been accepted so far.
#[derive(Clone, Debug, Default)]
pub(super) struct RecentLogins(Arc<Lock<Vec<(LoginCause, Instant)>>>);

impl RecentLogins {
    pub fn allow(&self, cause: &LoginCause) -> bool {
        let mut logins = self.0.lock();
        logins.retain(|(_, at)| at.elapsed() < CAUSE_MEMORY);
        logins.len() < MAX_REMEMBERED
            && logins.iter().filter(|(other, _)| other == cause).count() < MAX_LOGINS
    }
}

/// What has been tried for one message. It lives until the message has its answer.
#[derive(Debug, Default)]
pub(crate) struct AuthAttempts {
    challenges: usize,
    refreshed: bool,
    causes: Vec<LoginCause>,
    /// It counts as a success unless the server asks for a login for the same cause again.
    last_login: Option<(RecentLogins, LoginCause)>,
}

impl AuthAttempts {
    pub(crate) fn take_challenge(&mut self) -> bool {
        self.challenges += 1;
        self.challenges <= MAX_CHALLENGES
    }

    pub(super) fn take_refresh(&mut self) -> bool {
        !std::mem::replace(&mut self.refreshed, true)
    }

    /// False for a cause that this message has already logged in for: the token would be no better.
    pub(super) fn allow_login(&mut self, cause: &LoginCause) -> bool {
        self.last_login.take_if(|(_, last)| last == cause);
        self.causes.len() < MAX_LOGINS && !self.causes.contains(cause)
    }

    pub(super) fn logged_in(&mut self, logins: &RecentLogins, cause: LoginCause) {
        self.credit_last_login();
        self.refreshed = true;
        logins.0.lock().push((cause.clone(), Instant::now()));
        self.causes.push(cause.clone());
        self.last_login = Some((logins.clone(), cause));
    }

    fn credit_last_login(&mut self) {
        if let Some((logins, cause)) = self.last_login.take() {
            logins.0.lock().retain(|(other, _)| *other != cause);
        }
    }
}

impl Drop for AuthAttempts {
    fn drop(&mut self) {
        self.credit_last_login();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(scope: &str) -> LoginCause {
        LoginCause { issuer: "issuer".into(), missing: Some(Scopes::parse(scope)) }
    }

    #[tokio::test(start_paused = true)]
    async fn three_useless_logins_block_only_their_own_cause_for_an_hour() {
        let logins = RecentLogins::default();
        for _ in 0..3 {
            assert!(logins.allow(&cause("a")));
            let mut attempts = AuthAttempts::default();
            attempts.logged_in(&logins, cause("a"));
            assert!(!attempts.allow_login(&cause("a")));
        }
        assert!(!logins.allow(&cause("a")) && logins.allow(&cause("b")));
        tokio::time::advance(CAUSE_MEMORY).await;
        assert!(logins.allow(&cause("a")));
    }

    #[test]
    fn logins_that_helped_do_not_count() {
        let logins = RecentLogins::default();
        for _ in 0..5 {
            AuthAttempts::default().logged_in(&logins, cause("a"));
        }
        assert!(logins.allow(&cause("a")));
    }

    #[test]
    fn one_message_gets_three_logins_whatever_their_causes() {
        let mut attempts = AuthAttempts::default();
        for scope in ["a", "b", "c"] {
            assert!(attempts.allow_login(&cause(scope)));
            attempts.logged_in(&RecentLogins::default(), cause(scope));
        }
        assert!(!attempts.allow_login(&cause("d")));
    }
}
