//! Tells a web page from an MCP endpoint.

use std::{pin::pin, time::Duration};

use http::{Method, StatusCode};
use tokio::time::{sleep, timeout};

use super::link::{Link, SendOptions};
use crate::{
    policy::{Failure, FailureKind},
    transports::net::{Request, Response},
    util::{clock::Deadline, printable::shortened},
};

/// With the time that an error body may take, this keeps the failure within five seconds.
const PROBE_TIMEOUT: Duration = Duration::from_millis(2500);
/// The probe of a silent server starts this long before the attempt would run out.
const PROBE_BEFORE_DEADLINE: Duration = Duration::from_secs(5);
/// A silent server is given up this early, so that the reason can be ours and not a bare timeout.
const VERDICT_BEFORE_DEADLINE: Duration = Duration::from_millis(250);
/// No registered media type is longer.
const SHOWN_TYPE_CHARACTERS: usize = 100;

/// What a response says that it holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Json,
    Events,
    Unlabelled,
    Page,
}

impl Content {
    pub fn of(response: &Response) -> Self {
        let Some(media_type) = response.media_type() else { return Self::Unlabelled };
        let suffix = media_type.rsplit(['/', '+']).next().unwrap_or_default();
        if ["json", "json-rpc"].iter().any(|json| suffix.eq_ignore_ascii_case(json)) {
            Self::Json
        } else if media_type.eq_ignore_ascii_case("text/event-stream") {
            Self::Events
        } else {
            Self::Page
        }
    }
}

/// The failure to report, if `response` is a page.
pub(super) fn page_failure(link: &Link, response: &Response) -> Option<Failure> {
    let is_page = response.status.is_success() && Content::of(response) == Content::Page;
    if !is_page || link.shared.context.settings.http.skip_preflight {
        return None;
    }
    let url = &link.url;
    let media_type = shortened(response.media_type()?, SHOWN_TYPE_CHARACTERS);
    let advice = if link.attempt.has_connected {
        "it may be a captive portal or a maintenance notice".to_owned()
    } else if url.path().trim_end_matches('/').ends_with("/mcp") {
        "check the host and the port, and that /mcp is the server's path".to_owned()
    } else {
        format!("the server's path is often /mcp, so try {}/mcp", url.origin())
    };
    let message = format!("{} serves a web page ({media_type}), not MCP; {advice}", response.url);
    Some(link.shared.failure(FailureKind::WebPage, &message))
}

/// Whether a plain web server may refuse a `POST` like this, and no fallback will look at it.
pub(super) fn is_worth_a_probe(status: StatusCode) -> bool {
    matches!(status, StatusCode::UNSUPPORTED_MEDIA_TYPE | StatusCode::NOT_IMPLEMENTED)
}

/// Asks for the URL as a browser would, to explain an opening `POST` that went wrong.
pub(super) async fn probe_for_page(link: &Link) -> Option<Failure> {
    if link.attempt.has_connected || link.shared.context.settings.http.skip_preflight {
        return None;
    }
    let ask = async |method| {
        let request = Request::new(method, &link.url).headers(&link.configured);
        link.send(request, SendOptions::default()).await.ok()
    };
    let probing = async {
        let mut response = ask(Method::HEAD).await?;
        if matches!(response.status, StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED) {
            response = ask(Method::GET).await?;
        }
        page_failure(link, &response)
    };
    timeout(PROBE_TIMEOUT, probing).await.ok()?
}

/// Resolves just before the attempt runs out, and only if the URL shows a page. It does not judge
/// earlier: a server that shows a page to browsers may merely be slow to start.
pub(super) async fn explain_silence(link: &Link) -> Failure {
    let context = &link.shared.context;
    let mut deadline = context.clock.deadline(context.latest().connect_timeout);
    sleep_until_before(&mut deadline, PROBE_BEFORE_DEADLINE).await;
    let probe = deadline.within(pin!(probe_for_page(link))).await;
    let Some(page) = probe.flatten() else { return std::future::pending().await };
    sleep_until_before(&mut deadline, VERDICT_BEFORE_DEADLINE).await;
    Failure::new(FailureKind::Timeout, format!("the opening POST timed out, and {page}"))
}

/// Sleeps until `margin` before the deadline, or for half of what is left if that is longer.
async fn sleep_until_before(deadline: &mut Deadline, margin: Duration) {
    let left = deadline.left();
    let margin = margin.min(left / 2);
    // A login makes the deadline stand still, so one sleep may not be enough.
    while let Some(wait) = deadline.left().checked_sub(margin).filter(|wait| !wait.is_zero()) {
        deadline.within(pin!(sleep(wait.max(Duration::from_millis(10))))).await;
    }
}
