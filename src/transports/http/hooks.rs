//! What a host plugs into the HTTP transports.

use std::{io, sync::Arc};

use http::HeaderMap;

use crate::transports::{BoxFuture, net::Service};

type HeaderSource = Arc<dyn Fn(&str) -> BoxFuture<'static, io::Result<HeaderMap>> + Send + Sync>;
type IdentitySource = Arc<dyn Fn(&str, &str) -> Option<String> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub headers: Option<HeaderSource>,
    pub identity: Option<IdentitySource>,
    pub service: Option<Service>,
    #[cfg(feature = "oauth")]
    pub oauth: crate::transports::auth::Hooks,
}
