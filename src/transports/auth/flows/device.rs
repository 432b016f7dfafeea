//! The device authorization grant (RFC 8628).

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::debug;

use crate::{
    transports::auth::{
        discovery::{AuthServer, DEVICE_CODE_GRANT},
        failures::{is_transient, refused},
        store::Tokens,
        token_client::{OAuthError, TokenClient, parse_reply},
    },
    util::printable::printable,
};

/// The default wait between polls, and what `slow_down` adds to it (RFC 8628 §3.5).
const POLL_STEP: Duration = Duration::from_secs(5);
/// Bounds on the interval that a server names.
const SHORTEST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(600);

pub(in crate::transports::auth) struct DeviceFlow {
    pub url: String,
    pub user_code: String,
    device_code: String,
    interval: Duration,
    lifetime: Duration,
    started: Instant,
}

impl DeviceFlow {
    pub async fn start(client: &TokenClient, auth_server: &AuthServer) -> Result<Self, OAuthError> {
        const ROLE: &str = "the device authorization endpoint";
        let TokenClient { context, params, .. } = client;
        let endpoint = auth_server.device_endpoint.as_deref().ok_or_else(|| {
            refused(format!(
                "{} does not offer the device flow",
                context.quote(&auth_server.issuer)
            ))
        })?;
        let scope = params.scopes.parameter();
        let fields = client.first_request(&[], scope.as_deref());
        let reply = parse_reply(context, client.post(ROLE, endpoint, &fields).await?)?;
        let field =
            |name| reply.text(name).ok_or_else(|| refused(format!("{ROLE} sent no `{name}`")));
        let page = field("verification_uri_complete")
            .or_else(|_| field("verification_url"))
            .or_else(|_| field("verification_uri"))?;
        let url =
            context.check_url("the verification page", page)?.as_str().to_owned() + fragment(page);
        let device_code = field("device_code")?.to_owned();
        context.secrets.learn(&device_code);
        Ok(Self {
            url,
            user_code: printable(field("user_code")?.to_owned()),
            device_code,
            interval: reply.seconds("interval").unwrap_or(POLL_STEP),
            lifetime: reply.expiry("expires_in").unwrap_or(Duration::MAX),
            started: Instant::now(),
        })
    }

    pub async fn poll(&self, client: &TokenClient) -> Result<Tokens, OAuthError> {
        let fields = [("grant_type", DEVICE_CODE_GRANT), ("device_code", &self.device_code)];
        let mut interval = self.interval;
        while self.started.elapsed() < self.lifetime {
            interval = interval.clamp(SHORTEST_POLL, LONGEST_POLL);
            sleep(interval).await;
            match client.exchange(&fields).await {
                Err(error) if error.is("authorization_pending") => {}
                Err(error) if error.is("slow_down") => interval += POLL_STEP,
                Err(OAuthError { failure, .. }) if is_transient(&failure) => {
                    debug!(%failure, "polling more slowly");
                    interval *= 2;
                }
                outcome => return outcome,
            }
        }
        Err(refused("the device code expired before it was approved; log in again").into())
    }
}

/// Parsing drops a fragment, which the page may need. It is kept if it is safe in a command line.
fn fragment(page: &str) -> &str {
    let fragment = page.find('#').map_or("", |start| &page[start..]);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"#/?=&-._~".contains(&byte);
    if fragment.bytes().all(is_plain) { fragment } else { "" }
}
