//! What each method does.

use std::sync::{Arc, atomic::Ordering};

use futures_util::future::join_all;
use serde_json::{json, value::RawValue};

use super::{
    catalog::{Catalog, list_of, listing},
    forward::forward,
    listener::{Audience, LISTS, Listener, MAX_SUBSCRIPTIONS},
    members::Members,
    message::{Outcome, Request, failed, malformed, subject_key},
    origin::Waiter,
    outbox::Outbox,
    profile::{Profile, invalid, read_log_level, unsupported_revision},
    results::{failure, greeting, joined, refusal, resource_not_found},
    session::{HostSession, empty},
    subscriptions::Subscription,
    suspended::{self, Subject},
    view::Target,
};
use crate::{
    client::error::{Error, ErrorKind},
    protocol::{LazyRaw, List, RpcError, json, meta_key},
    util::printable::shortened_name,
};

impl HostSession {
    pub(super) async fn dispatch(
        &self,
        request: Box<Request>,
        profile: &Arc<Profile>,
        outbox: Arc<Outbox>,
    ) -> Outcome {
        let catalog =
            Catalog { view: &self.view, profile, hashed_names: &self.shared.hashed_names };
        self.view.prepare(profile).await;
        if subject_key(&request.method).is_some() {
            return self.route(request, profile, outbox, &catalog).await;
        }
        // Boxed, so that a call does not carry the size of these.
        Box::pin(async {
            match (&*request.method, profile.revision.is_stateless()) {
                ("initialize", false) | ("server/discover", true) => self.greet(profile).await,
                ("ping", false) => Ok(empty()),
                ("logging/setLevel", false) => self.set_log_level(&request.params, profile).await,
                ("resources/subscribe", false) => {
                    let uri = required(&request.params, "uri")?;
                    let subscription = subscribe(&uri, &catalog).await?;
                    self.listener(profile)?.subscribe(uri, subscription).map(|()| empty())
                }
                ("resources/unsubscribe", false) => {
                    self.listener(profile)?.unsubscribe(&required(&request.params, "uri")?);
                    Ok(empty())
                }
                ("subscriptions/listen", true) => self.listen(request, outbox, &catalog).await,
                (
                    "initialize"
                    | "server/discover"
                    | "ping"
                    | "logging/setLevel"
                    | "resources/subscribe"
                    | "resources/unsubscribe"
                    | "subscriptions/listen",
                    _,
                ) => {
                    Err(unknown_method(format!("revision {} has no such method", profile.revision)))
                }
                (method, _) if method.starts_with("tasks/") => {
                    Err(unknown_method("the gateway follows tasks itself: just call the tool"))
                }
                ("tools/list", _) => match self.offers("tools", profile).await? {
                    Some(false) => Err(unknown_method("the server has no tools")),
                    _ => catalog.tools().await,
                },
                (method, _) => match list_of(method) {
                    Some(list) if self.view.only.is_none() => catalog.joined(list).await,
                    Some(list) if self.offers(list.capability, profile).await?.is_none() => {
                        Ok(listing(list, &[]))
                    }
                    _ => self.route(request, profile, outbox, &catalog).await,
                },
            }
        })
        .await
    }

    async fn greet(&self, profile: &Profile) -> Outcome {
        if !self.view.is_lasting && self.shared.pool.isolates(self.view.only.as_deref()) {
            let message = "an isolated server needs a session: open one with `initialize`";
            return Err(unsupported_revision(message, profile.revision.as_str(), |it| {
                !it.is_stateless()
            }));
        }
        if !profile.revision.is_stateless() {
            self.listener(profile)?;
        }
        let targets = self.view.targets(profile).await?;
        let alone = targets.first().filter(|_| self.view.only.is_some());
        Ok(match alone.and_then(|target| target.member.server_info()) {
            Some(info) => greeting(info.json(), profile.revision),
            None => {
                self.was_promised_all.store(true, Ordering::Relaxed);
                greeting(&joined(targets.iter().map(|target| &target.member)), profile.revision)
            }
        })
    }

    /// Whether the one server has a list. `None` if the host is to get what the gateway has, if only an empty one.
    async fn offers(&self, capability: &str, profile: &Profile) -> Result<Option<bool>, RpcError> {
        if self.view.only.is_none() {
            return Ok(None);
        }
        let Some(Target { member, .. }) = self.view.targets(profile).await?.pop() else {
            return Ok(None);
        };
        let is_offered = member.offering(capability).is_some();
        let has_said_no = member.server_info().is_some_and(|info| !info.offers(capability))
            && !self.was_promised_all.load(Ordering::Relaxed);
        Ok((is_offered || has_said_no).then_some(is_offered))
    }

    /// Finds the server of a request, and forwards it under that server's own name for its subject.
    async fn route(
        &self,
        mut request: Box<Request>,
        profile: &Arc<Profile>,
        outbox: Arc<Outbox>,
        catalog: &Catalog<'_>,
    ) -> Outcome {
        if let (Some(key), None) = (subject_key(&request.method), &request.name) {
            return Err(no_string(key));
        }
        let progress_token = request.meta.take("progressToken");
        let waiter =
            Waiter { peer: self.peer.clone(), profile: profile.clone(), outbox, progress_token };
        let (suspended, is_stateless) = (&self.shared.suspended, profile.revision.is_stateless());
        let subject = is_stateless.then(|| Subject::of(&request, self.view.only.clone()));
        if let Some(subject) = subject.as_ref().filter(|_| suspended::is_ours(&request.params)) {
            return Box::pin(suspended.resume(subject, waiter, request.params)).await;
        }
        let target = match &mut request.name {
            Some(name) if request.method == "tools/call" => {
                let Some(target) = catalog.resolve(name, List::TOOLS).await? else {
                    let message = format!("there is no tool `{}`", shortened_name(name));
                    let error = Error::new(ErrorKind::UnknownTool, message);
                    return failure(&request.method, None, &error);
                };
                target
            }
            _ => Box::pin(self.find_server(&mut request, catalog)).await?,
        };
        forward(target, request, waiter, subject.map(|subject| (suspended, subject))).await
    }

    /// For any request but a tool call.
    async fn find_server(
        &self,
        request: &mut Request,
        catalog: &Catalog<'_>,
    ) -> Result<Target, RpcError> {
        match (&self.view.only, &*request.method, &mut request.name) {
            (Some(only), ..) => {
                let target = self.view.find(only, catalog.profile)?;
                target.ok_or_else(|| failed("the server is no longer in the config"))
            }
            (None, "prompts/get", Some(name)) => server_of_prompt(name, catalog).await,
            (None, "resources/read", Some(uri)) => server_of(uri, catalog).await,
            (None, "completion/complete", _) => {
                let mut reference = request.params.take_object("ref");
                let target = match reference.field::<String>("uri") {
                    Some(uri) => server_of(&uri, catalog).await?,
                    None => {
                        let mut name = required(&reference, "name")?;
                        let target = server_of_prompt(&mut name, catalog).await?;
                        reference.set("name", &name);
                        target
                    }
                };
                request.params.set("ref", &reference);
                Ok(target)
            }
            _ => Err(unknown_method(
                "with several servers, the gateway cannot tell whose method this is",
            )),
        }
    }

    fn listener(&self, profile: &Profile) -> Result<&Arc<Listener>, RpcError> {
        let backends = self.view.backends(profile)?;
        Ok(self.listener.get_or_init(|| {
            let audience = Audience::Session(self.peer.clone());
            let listener = Arc::new(Listener::new(audience, self.view.only.clone()));
            backends.iter().for_each(|backend| backend.add_listener(&listener));
            listener
        }))
    }

    async fn set_log_level(&self, params: &Members, profile: &Profile) -> Outcome {
        let level = read_log_level(params.get("level").unwrap_or(RawValue::NULL))?;
        self.peer.set_log_level(level);
        join_all(self.view.backends(profile)?.into_iter().map(|it| it.lower_log_level(level)))
            .await;
        Ok(empty())
    }

    /// `subscriptions/listen`. A resource that cannot be watched is left out of the acknowledgement.
    async fn listen(
        &self,
        mut request: Box<Request>,
        outbox: Arc<Outbox>,
        catalog: &Catalog<'_>,
    ) -> Outcome {
        // It would never be acknowledged, and never end.
        if outbox.is_closed() {
            return Err(malformed("to listen, send `Accept: text/event-stream`"));
        }
        let asked = request.params.take_object("notifications");
        let is_asked = |list: &&str| asked.field(&format!("{list}ListChanged")) == Some(true);
        let lists: Vec<_> = LISTS.into_iter().filter(is_asked).collect();
        let mut uris = Vec::new();
        json::for_each_string(
            asked.get("resourceSubscriptions").unwrap_or(RawValue::NULL),
            |uri| {
                uris.extend((uris.len() < MAX_SUBSCRIPTIONS).then(|| uri.to_owned()));
            },
        );
        let mut taken = Members::default();
        lists.iter().for_each(|list| taken.set(&format!("{list}ListChanged"), &true));
        let id = LazyRaw::copy_of(&request.id).into_raw();
        let audience = Audience::Stream { id: id.clone(), outbox, lists };
        let listener = Arc::new(Listener::new(audience, self.view.only.clone()));
        let mut watched = Vec::new();
        for uri in uris {
            if let Ok(subscription) = subscribe(&uri, catalog).await {
                listener.subscribe(uri.clone(), subscription)?;
                watched.push(uri);
            }
        }
        if !watched.is_empty() {
            taken.set("resourceSubscriptions", &watched);
        }
        let backends = self.view.backends(catalog.profile)?;
        let acknowledgement = json::raw(&json!({ "notifications": taken }));
        listener.send("notifications/subscriptions/acknowledged", Some(&acknowledgement));
        backends.iter().for_each(|backend| backend.add_listener(&listener));
        self.shared.pool.closed.wait().await;
        let (mut meta, mut result) = (Members::default(), Members::default());
        meta.set(meta_key::SUBSCRIPTION, &id);
        result.set("_meta", &meta);
        Ok(json::raw(&result).into())
    }
}

async fn subscribe(uri: &str, catalog: &Catalog<'_>) -> Result<Subscription, RpcError> {
    let Target { backend, member } = server_of(uri, catalog).await?;
    let subscription = match member.running() {
        Ok(_) => backend.subscriptions.add(member.name(), uri).await,
        Err(error) => Err(error),
    };
    subscription.map_err(|error| refusal(Some(member.name()), &error))
}

async fn server_of(uri: &str, catalog: &Catalog<'_>) -> Result<Target, RpcError> {
    catalog.server_of(uri).await?.ok_or_else(|| resource_not_found(uri))
}

/// `name` becomes the server's own name for the prompt.
async fn server_of_prompt(name: &mut String, catalog: &Catalog<'_>) -> Result<Target, RpcError> {
    let target = catalog.resolve(name, List::PROMPTS).await?;
    target.ok_or_else(|| invalid(format!("there is no prompt `{}`", shortened_name(name))))
}

fn required(params: &Members, key: &str) -> Result<String, RpcError> {
    params.field(key).ok_or_else(|| no_string(key))
}

fn no_string(key: &str) -> RpcError {
    invalid(format!("the parameter `{key}` must be a string"))
}

fn unknown_method(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, message)
}
