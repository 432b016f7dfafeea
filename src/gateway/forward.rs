//! Sends one request of a host's to its server: as it was written where that is possible, and
//! otherwise as a call of the library's, which translates between eras and follows tasks.

use std::{borrow::Cow, sync::Arc};

use serde_json::value::RawValue;

use super::{
    catalog::{listing, own_page},
    dispatch::{Dispatched, Request},
    members::Members,
    message::invalid,
    origin::Origin,
    routing::{Route, View, list_of, route},
    suspended::{Running, not_held},
    translate::{after_url_elicitations, as_input_required, failure, url_elicitations},
    upstream::Upstream,
    upstreams::Target,
    waiter::Waiter,
};
use crate::{
    client::{
        endpoint::perform,
        error::{Error, ErrorKind},
        session::{
            self, CallOptions,
            relay::{Relayed, Reply},
        },
        tether::Tether,
    },
    policy::LONGEST,
    protocol::{LazyRaw, List, Method, ParamHeader, RawMessage, RpcError, ToolResult, json},
};

/// One request, with all that its reply is needed for.
struct Call {
    target: Target,
    waiter: Arc<Waiter>,
    origin: Arc<Origin>,
    message: Arc<RawMessage>,
    view: View,
    has_data: bool,
    /// The JSON of a page's URI as the server has it, and as the host has.
    page: Option<[Box<RawValue>; 2]>,
}

/// What has come of a request at a server.
enum Sent {
    Passed,
    Made(LazyRaw),
    /// The relay is no longer transparent, and the gateway has its own answer to this method.
    Elsewhere,
}

/// `None` if the request must be routed again, because the relay has turned out not to be transparent.
pub(super) async fn forward(
    target: &Target,
    request: &mut Request,
    view: View,
) -> Option<Dispatched> {
    let (waiter, upstream) = (request.waiter.clone(), &target.upstream);
    let is_joined_read = view == View::Joined && *waiter.method == *Method::READ_RESOURCE.name;
    let mut page = None;
    if is_joined_read
        && let Some(uri) = request.message.subject().map(Cow::into_owned)
        && let Some((own, _)) = own_page(&uri)
    {
        page = Some([json::raw(&own), json::raw(&uri)]);
        Arc::make_mut(&mut request.message).set_subject(own);
    }
    let peer = waiter.peer.clone();
    let (origin, message) = (Origin::new(waiter.clone()), request.message.clone());
    let (target, has_data) = (target.clone(), has_data(request));
    let call = Arc::new(Call { target, waiter, origin, message, view, has_data, page });
    if let Some((list, items)) =
        call.first_page().and_then(|it| Some((it, upstream.known_while_down(it)?)))
    {
        return Some(Ok(Some(listing(list, &items))));
    }
    if let Err(error) = check_param_headers(request, upstream) {
        return Some(Err(error));
    }
    let Some(subject) = request.subject.take() else { return call.run().await };
    let origin = call.origin.clone();
    let outcome = Box::pin(async { call.run().await.unwrap_or(Ok(None)) });
    let running = Running { subject, origin, outcome };
    Some(Box::pin(peer.upstreams.suspended.run(running, &peer)).await)
}

impl Call {
    async fn run(self: Arc<Self>) -> Option<Dispatched> {
        let (upstream, waiter) = (&self.target.upstream, &self.waiter);
        let sent = match upstream.open_call(&self.origin, &waiter.peer, self.has_data) {
            Ok(open) => {
                let _slot = open.slots.acquire().await;
                if let Some(level) =
                    waiter.profile.log_level.filter(|_| self.view != View::Transparent)
                {
                    Box::pin(upstream.set_log_level(level)).await;
                }
                upstream.with_tether(|tether| self.send(tether)).await
            }
            Err(error) => Err(error),
        };
        Some(match sent {
            Ok(Sent::Elsewhere) => return None,
            Ok(Sent::Passed) => Ok(None),
            Ok(Sent::Made(result)) => {
                let changed = result.read(|text| {
                    self.observe(Ok(text));
                    self.with_hosts_uri(text)
                });
                Ok(Some(changed.map_or(result, LazyRaw::of_line)))
            }
            Err(error) => self.failed(&error).map(Some),
        })
    }

    async fn send(self: &Arc<Self>, tether: Tether) -> Result<Sent, Error> {
        let (upstream, profile) = (&self.target.upstream, &self.waiter.profile);
        let this = self.clone();
        let on_reply = Box::new(move |mut reply: Reply<'_>| {
            this.observe(reply.outcome.map_err(|error| json::member(error, "data")));
            reply.text = this.with_hosts_uri(&reply.text).unwrap_or(reply.text);
            this.waiter.pass(reply);
        });
        let mut relayed = Relayed::new(self.message.clone(), profile.revision, Some(on_reply));
        relayed.may_need_headers = profile.revision.is_stateless()
            && upstream.lists.lock().traits().is_none_or(|it| it.has_headers);
        let relayed = Arc::new(relayed);
        self.waiter.is_relayed_as(&relayed);
        let mut options = CallOptions::new().timeout(tether.chosen_timeout().unwrap_or(LONGEST));
        options.context = Some(self.origin.clone());
        if let Some(tool) = self.tool_that_needs_a_task() {
            Box::pin(tether.look_up_tool(&tool)).await?;
            return Box::pin(self.make(&tether, options, true)).await.map(Sent::Made);
        }
        if tether.pass(&upstream.relay, &relayed, &options).await? {
            return Ok(Sent::Passed);
        }
        let is_routed = profile.revision.is_stateless()
            || !matches!(route(&self.waiter.method, false, View::One), Route::Pass);
        if self.view == View::Transparent && !upstream.relay.is_transparent() && is_routed {
            return Ok(Sent::Elsewhere);
        }
        let follows_tasks = !upstream.relay.is_transparent();
        Box::pin(self.make(&tether, options, follows_tasks)).await.map(Sent::Made)
    }

    /// The tool, if the host calls it plainly and the server has listed it as one that runs only as a task.
    fn tool_that_needs_a_task(&self) -> Option<Cow<'_, str>> {
        let is_call =
            self.view == View::Transparent && *self.waiter.method == *Method::CALL_TOOL.name;
        let tool = self.message.subject().filter(|_| is_call)?;
        let is_needed =
            self.target.upstream.lists.lock().traits()?.need_tasks.iter().any(|it| *it == tool);
        (is_needed && self.message.param(&["task"]).is_none()).then_some(tool)
    }

    /// Makes the request through the library.
    async fn make(
        &self,
        tether: &Tether,
        mut options: CallOptions,
        follows_tasks: bool,
    ) -> Result<LazyRaw, Error> {
        let Waiter { profile, method, progress_token, .. } = &*self.waiter;
        let is_transparent = self.target.upstream.relay.is_transparent();
        let is_stateless = profile.revision.is_stateless();
        let has_handshake = tether.server_info().is_some_and(|it| !it.revision().is_stateless());
        let too_many = || Error::invalid_arguments("there are more than 1,024 parameters");
        let mut params = Members::read(self.message.params()).ok_or_else(too_many)?;
        let is_call = **method == *Method::CALL_TOOL.name;
        params.retain(|key| !(is_call && key == "task" && !is_transparent));
        if is_stateless && has_handshake {
            // A handshake server would take the rest of a call for a new one, and run it again.
            after_url_elicitations(&mut params).ok_or_else(|| Error::answered(not_held()))??;
            let mut meta = params.take_object("_meta");
            meta.retain(|key| !profile.is_own_key(key));
            params.set_object("_meta", &meta);
        } else if !is_stateless && !is_transparent {
            params.retain(|key| !matches!(key, "requestState" | "inputResponses"));
        }
        if progress_token.is_some() {
            let origin = self.origin.clone();
            options = options.on_progress(move |progress| origin.progress(&progress));
        }
        if !has_handshake {
            options = options.capabilities(profile.capabilities(is_transparent));
        }
        let request = session::Request::raw(method, &params, options.relay_input(is_stateless))?;
        match is_call && follows_tasks {
            true => perform::call_tool(tether.route(), &mut request.typed())
                .await
                .map(ToolResult::into_json),
            false => perform::request(tether.route(), request).await.map(LazyRaw::from),
        }
    }

    fn failed(&self, error: &Error) -> Result<LazyRaw, RpcError> {
        let (upstream, Waiter { peer, profile, method, .. }) =
            (&self.target.upstream, &*self.waiter);
        self.observe(Err(error.rpc().and_then(RpcError::raw_data)));
        let last = self.first_page().filter(|_| error.rpc().is_none());
        if let Some((list, items)) = last.and_then(|list| Some((list, upstream.known(list)?))) {
            return Ok(listing(list, &items));
        }
        let required = error.rpc().filter(|_| profile.revision.is_stateless());
        if let Some(outcome) = required.and_then(|it| as_input_required(method, it, profile)) {
            return outcome;
        }
        match error.kind() {
            ErrorKind::UnknownTool => Err(invalid(error.to_string())),
            _ => failure(method, Some(&upstream.name), &upstream.shown_to(peer, error)),
        }
    }

    /// Notes what a result, or the data of an error, tells of the server.
    fn observe(&self, outcome: Result<&str, Option<&RawValue>>) {
        let (upstream, Waiter { peer, profile, method, .. }) =
            (&self.target.upstream, &*self.waiter);
        match (outcome, list_of(method)) {
            (Ok(_), Some(_)) if self.has_data => {}
            (Ok(page), Some(list)) => upstream.saw_page(list, self.first_page().is_some(), page),
            (Ok(result), None) if self.view == View::Joined => {
                let read =
                    self.message.subject().filter(|_| **method == *Method::READ_RESOURCE.name);
                let result = Some(result).filter(|_| self.page.is_none());
                peer.links.lock().note(profile, &upstream.name, read.as_deref(), result);
            }
            (Err(Some(data)), _) => {
                let ids = url_elicitations(data)
                    .into_iter()
                    .filter_map(|it| json::field::<String>(it, "elicitationId"));
                ids.for_each(|id| peer.session.lock().note_elicitation(&id));
            }
            _ => {}
        }
    }

    fn with_hosts_uri(&self, text: &str) -> Option<String> {
        self.page.as_ref().map(|[own, hosts]| text.replace(own.get(), hosts.get()))
    }

    /// The list, if the request asks for the first page of one, and for nothing else.
    fn first_page(&self) -> Option<List> {
        list_of(&self.waiter.method)
            .filter(|_| self.message.param(&["cursor"]).is_none() && !self.has_data)
    }
}

/// False for a plain request for a list, from which a server learns nothing that it could pass on.
fn has_data(Request { waiter, message, .. }: &Request) -> bool {
    let is_plain = |params: &str| {
        let mut params = Members::of(Some(params));
        let meta = params.take_object("_meta");
        let is_usual = |key: &str| key == "progressToken" || waiter.profile.is_own_key(key);
        params.iter().all(|(key, _)| key == "cursor") && meta.iter().all(|(key, _)| is_usual(key))
    };
    list_of(&waiter.method).is_none() || !message.params().is_none_or(is_plain)
}

/// A load balancer may have routed by these headers, so they must say what the body says.
fn check_param_headers(request: &Request, upstream: &Upstream) -> Result<(), RpcError> {
    let Request { message, headers, .. } = request;
    let Some(headers) = headers.as_ref().filter(|_| message.method() == Method::CALL_TOOL.name)
    else {
        return Ok(());
    };
    let tools = upstream.tether().map(|it| it.tools()).unwrap_or_default();
    let name = message.subject();
    let Some(tool) = tools.iter().find(|tool| Some(tool.name()) == name.as_deref()) else {
        return Ok(());
    };
    for mirrored in ParamHeader::in_schema(tool.input_schema()).unwrap_or_default() {
        let arguments = message.param(&["arguments"]).filter(|it| it.starts_with('{'));
        let arguments = arguments.and_then(|it| serde_json::from_str(it).ok());
        let given = headers.get(mirrored.name()).map(|value| value.as_bytes());
        if !mirrored.agrees_with(given, arguments.unwrap_or(RawValue::NULL)) {
            return Err(header_mismatch(mirrored.name()));
        }
    }
    Ok(())
}

pub(super) fn header_mismatch(header: &str) -> RpcError {
    let message = format!("the header {header} is missing, or does not say what the body says");
    RpcError::new(RpcError::HEADER_MISMATCH, message)
}
