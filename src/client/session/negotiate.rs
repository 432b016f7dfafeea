//! Finding a revision that both sides speak.

use std::{error::Error as _, sync::Arc, time::Instant};

use serde_json::value::RawValue;

use super::{
    Connection, ServerInfo,
    exchange::{Sending, failure_of},
    pending::Role,
    relay::Relayed,
};
use crate::{
    policy::{Class, Failure, FailureKind, Phase, classify},
    protocol::{Method, RequestBuilder, Revision, RpcError, json},
    transports::{Channel, Ticket},
    util::clock::now,
};

/// Far more than have been published.
const MAX_LISTED_REVISIONS: usize = 256;

pub(super) struct Negotiated {
    pub info: ServerInfo,
    /// What every stateless request carries in its `_meta`: without the tasks extension, and with it.
    pub meta: [String; 2],
    /// It runs a tool as a task when it is asked to.
    pub takes_tasks: bool,
    pub at: Instant,
}

/// The opening that worked, the revision to speak, and the server's description of itself.
pub(super) type Opened = (Revision, Revision, Box<RawValue>);

/// Why no revision was agreed.
pub(super) struct NegotiationError {
    pub failure: Failure,
    /// Every opening was turned down, and not by a stateless server: another transport may work.
    pub may_fall_back: bool,
}

impl From<Failure> for NegotiationError {
    fn from(failure: Failure) -> Self {
        Self { failure, may_fall_back: false }
    }
}

/// What came of one opening request.
pub(super) enum OpeningReply {
    Accepted(Revision, Box<RawValue>),
    /// The server speaks these revisions.
    Supports(Vec<String>, Failure),
    /// `by_stateless` if the error's code is one that only a stateless server uses.
    Refused {
        failure: Failure,
        by_stateless: bool,
    },
    Failed(Failure),
}

/// The openings that have been tried, and what is left.
struct Openings {
    /// The newest revision that may be offered.
    newest: Revision,
    tried: Vec<Revision>,
    has_retried: bool,
}

impl Openings {
    fn has_tried_era_of(&self, revision: Revision) -> bool {
        self.tried.iter().any(|tried| tried.is_stateless() == revision.is_stateless())
    }

    fn allows(&self, revision: Revision) -> bool {
        revision <= self.newest
    }

    fn untried(&self, revision: Revision) -> Option<Revision> {
        Some(revision)
            .filter(|revision| self.allows(*revision) && !self.has_tried_era_of(*revision))
    }

    fn after_refusal(&self, by_stateless: bool) -> Option<Revision> {
        let handshake = self.untried(Revision::NEWEST_HANDSHAKE).filter(|_| !by_stateless);
        self.untried(Revision::NEWEST_STATELESS).or(handshake)
    }

    /// The newest revision in common. An era that has been tried gets one retry.
    fn among(&mut self, supported: &[String]) -> Option<Revision> {
        let known = supported.iter().filter_map(|name| Revision::named(name));
        let best = known.filter(|revision| self.allows(*revision)).max()?;
        let is_spent =
            self.has_tried_era_of(best) && std::mem::replace(&mut self.has_retried, true);
        (!is_spent).then_some(best)
    }
}

impl Connection {
    /// Agrees on a revision, and gives the opening to try first next time.
    pub(super) async fn negotiate(
        &self,
        channel: &dyn Channel,
        remembered: Option<Revision>,
        attended: bool,
    ) -> Result<Revision, NegotiationError> {
        let (opening, revision, json) = match self.server.relay.as_deref() {
            Some(relay) if relay.is_transparent() => self.open_for_host(relay, attended).await,
            relay => self.open(remembered.or(relay.and_then(|it| it.first_offer)), attended).await,
        }?;
        let (transport, identity) = (channel.kind(), channel.identity());
        let info = ServerInfo { json, revision, transport, identity, has_private_tools: false };
        let (client, settings) = (&self.server.handlers.client, self.server.settings());
        let meta = [false, true].map(|takes_tasks| match revision.is_stateless() {
            true => client.stateless_meta(revision, &settings, takes_tasks, None),
            false => String::new(),
        });
        let takes_tasks =
            !revision.is_stateless() && info.declares(&["tasks", "requests", "tools", "call"]);
        _ = self.negotiated.set(Negotiated { info: info.clone(), meta, takes_tasks, at: now() });
        if let Some(downstream) = self.downstream() {
            downstream.negotiated(info);
        }
        if !revision.is_stateless() && !self.is_transparent() {
            const DONE: &str = "notifications/initialized";
            let sent =
                self.send_notification(DONE, RawValue::NULL, Ticket::default(), attended).await;
            sent.map_err(|error| failure_of(DONE, &error))?;
        }
        Ok(opening)
    }

    pub(super) async fn open(
        &self,
        remembered: Option<Revision>,
        attended: bool,
    ) -> Result<Opened, NegotiationError> {
        let mode = self.server.settings().protocol;
        let mut openings =
            Openings { newest: mode.newest(), tried: Vec::new(), has_retried: false };
        let mut offer = remembered.unwrap_or(mode.first()).min(mode.newest());
        let (mut earlier, mut may_fall_back) = (None, true);
        loop {
            openings.tried.push(offer);
            let (failure, next) = match self.offer(offer, None, attended).await {
                OpeningReply::Accepted(revision, json) if offer.is_stateless() => {
                    return Ok((offer, revision, json));
                }
                OpeningReply::Accepted(_, json) => {
                    return self.settle_handshake(offer, json, &openings, attended).await;
                }
                OpeningReply::Supports(supported, _) => {
                    may_fall_back = false;
                    (self.no_common_revision(&supported), openings.among(&supported))
                }
                OpeningReply::Refused { failure, by_stateless } => {
                    may_fall_back &= !by_stateless;
                    (failure, openings.after_refusal(!may_fall_back))
                }
                OpeningReply::Failed(failure) => {
                    may_fall_back &= matches!(failure.kind(), FailureKind::Status(_));
                    (failure, None)
                }
            };
            let Some(next) = next else {
                let failure =
                    earlier.map_or(failure.clone(), |earlier| both(&earlier, "then", &failure));
                return Err(NegotiationError { failure, may_fall_back });
            };
            // A list of revisions that we can act on is advice, not a failure to report.
            if failure.kind() != FailureKind::NoCommonRevision {
                self.note_refusal(&failure);
                earlier = Some(failure);
            }
            offer = next;
        }
    }

    /// A handshake that names a revision which has none, or an unknown one, may hide a stateless server.
    async fn settle_handshake(
        &self,
        offer: Revision,
        json: Box<RawValue>,
        openings: &Openings,
        attended: bool,
    ) -> Result<Opened, NegotiationError> {
        let named = json::field(&json, "protocolVersion").and_then(Revision::named);
        if let Some(revision) = named.filter(|revision| !revision.is_stateless()) {
            return Ok((offer, revision, json));
        }
        if let Some(stateless) = openings.untried(Revision::NEWEST_STATELESS) {
            match self.offer(stateless, None, attended).await {
                OpeningReply::Accepted(revision, json) => return Ok((stateless, revision, json)),
                OpeningReply::Failed(failure) => return Err(failure.into()),
                OpeningReply::Supports(..) | OpeningReply::Refused { .. } => {}
            }
        }
        Ok((offer, offer, json))
    }

    /// Sends the opening of a revision: the one that a host has written, or else ours.
    pub(super) async fn offer(
        &self,
        revision: Revision,
        relayed: Option<&Arc<Relayed>>,
        attended: bool,
    ) -> OpeningReply {
        let method = if revision.is_stateless() { Method::DISCOVER } else { Method::INITIALIZE };
        let mut builder = RequestBuilder::new(method);
        if let Some(relayed) = relayed {
            builder = RequestBuilder::relayed(relayed.message.clone());
        } else if !revision.is_stateless() {
            builder =
                self.server.handlers.client.introduce(builder, revision, &self.server.settings());
        }
        let request = self.sending(&mut builder, Role::Opening);
        match self.ask(Sending { revision, attended, relayed: relayed.cloned(), ..request }).await {
            Ok(result) if revision.is_stateless() => read_discovery(result),
            Ok(result) if json::field::<String>(&result, "protocolVersion").is_some() => {
                OpeningReply::Accepted(revision, result)
            }
            Ok(_) => OpeningReply::Failed(Failure::new(
                FailureKind::Malformed,
                "the server's reply to initialize names no protocolVersion",
            )),
            Err(error) => read_refusal(revision, failure_of(method.name, &error)),
        }
    }

    fn no_common_revision(&self, supported: &[String]) -> Failure {
        let theirs = self.server.context.secrets.excerpt(&supported.join(", "), 200);
        let remedy = match self.server.settings().protocol.newest().is_stateless() {
            false => "set `protocol` to `auto`",
            true => "use another version of the server",
        };
        let message =
            format!("no protocol revision in common: the server speaks [{theirs}]; {remedy}");
        Failure::new(FailureKind::NoCommonRevision, message)
    }
}

fn read_discovery(result: Box<RawValue>) -> OpeningReply {
    let Some(supported) = listed(&result, "supportedVersions") else {
        // Some servers of the handshake era answer any method with an empty result.
        let message = "the server's reply to server/discover names no supportedVersions";
        return OpeningReply::Refused {
            failure: Failure::new(FailureKind::Malformed, message),
            by_stateless: false,
        };
    };
    match supported.iter().filter_map(|name| Revision::named(name)).max() {
        Some(revision) if revision.is_stateless() => OpeningReply::Accepted(revision, result),
        _ => {
            let message = "the server's reply to server/discover names no stateless revision";
            OpeningReply::Supports(supported, Failure::new(FailureKind::NoCommonRevision, message))
        }
    }
}

/// The revisions that `object` lists under `key`.
fn listed(object: &RawValue, key: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let keep = |name: &str| names.extend((names.len() < MAX_LISTED_REVISIONS).then(|| name.into()));
    json::for_each_string(json::member(object, key)?, keep).then_some(names)
}

/// The revisions that a refusal asks for instead of `offer`.
fn supported_instead(offer: Revision, error: &RpcError) -> Option<Vec<String>> {
    let supported = listed(error.raw_data()?, "supported")?;
    // Under any other code, the list or the refusal may be about something else.
    let is_about_revisions = error.code() == RpcError::UNSUPPORTED_REVISION
        || (supported.iter().any(|name| is_date(name))
            && supported.iter().all(|name| name != offer.as_str()));
    is_about_revisions.then_some(supported)
}

fn is_date(text: &str) -> bool {
    text.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).eq(*b"0000-00-00")
}

fn read_refusal(offer: Revision, failure: Failure) -> OpeningReply {
    let error = failure.source().and_then(|source| source.downcast_ref::<RpcError>());
    let by_stateless = error.is_some_and(RpcError::marks_stateless_server);
    let supported = error.and_then(|error| supported_instead(offer, error));
    let is_refusal = match failure.kind() {
        FailureKind::Rejected | FailureKind::Status(400) => true,
        FailureKind::Status(401 | 403 | 408 | 429) => false,
        FailureKind::Status(_) if supported.is_some() => true,
        FailureKind::Status(402..500) => by_stateless || offer.is_stateless(),
        _ => false,
    };
    match supported {
        _ if !is_refusal => OpeningReply::Failed(failure),
        Some(supported) => OpeningReply::Supports(supported, failure),
        None => OpeningReply::Refused { failure, by_stateless },
    }
}

/// One failure that tells of two. The later one gives the kind, unless only the earlier is final.
pub(super) fn both(earlier: &Failure, link: &str, later: &Failure) -> Failure {
    let is_final = |failure| classify(failure, Phase::FirstContact) != Class::Transient;
    let deciding = if is_final(earlier) && !is_final(later) { earlier } else { later };
    if earlier.to_string() == later.to_string() {
        return deciding.clone();
    }
    deciding.reworded(format!("{earlier}; {link} {later}"))
}
