//! Runs the host's handlers for one server, within their limits.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use super::{CallScope, Cancellation, Client, Handler, ServerRequest};
use crate::{
    client::error::{Error, ErrorKind},
    policy::{Failure, FailureKind},
    protocol::{LazyValue, ObjectBuilder, RpcError, json, with_member},
    transports::Context,
    util::{
        clock::{Pause, timeout},
        lock::Lock,
        unwind::CatchPanic,
    },
};

/// How many of one server's requests the host's handlers work on at once.
const MAX_RUNNING_HANDLERS: usize = 32;
const RATE_WINDOW: Duration = Duration::from_secs(60);

/// A request that a handler will be given.
pub(crate) struct Job {
    handler: Handler,
    method: String,
    params: Arc<LazyValue>,
    limit: Duration,
    is_tied: bool,
    _slot: OwnedSemaphorePermit,
}

pub(crate) enum Plan {
    Pong,
    Run(Job),
}

pub(crate) struct Handlers {
    pub client: Arc<Client>,
    context: Context,
    slots: Arc<Semaphore>,
    /// When the sampling requests of the last minute came.
    sampled_at: Lock<VecDeque<Instant>>,
}

impl Handlers {
    pub fn new(client: Arc<Client>, context: Context) -> Self {
        Self {
            client,
            context,
            slots: Arc::new(Semaphore::new(MAX_RUNNING_HANDLERS)),
            sampled_at: Lock::default(),
        }
    }

    pub fn has_any(&self) -> bool {
        self.client.has_handlers(&self.context.settings)
    }

    /// Applies every limit before any work is queued.
    pub fn plan(
        &self,
        method: &str,
        params: Option<&RawValue>,
        is_tied: bool,
    ) -> Result<Plan, RpcError> {
        if method == "ping" {
            return Ok(Plan::Pong);
        }
        let (client, settings) = (&self.client, &*self.context.latest());
        let params = params.unwrap_or(RawValue::NULL);
        let (handler, limit) = match method {
            "sampling/createMessage" => (
                client.sampling.as_ref().filter(|_| client.samples(settings)),
                settings.sampling.timeout,
            ),
            "elicitation/create" if client.elicits(settings) => {
                (Some(self.elicitation_handler(params)?), settings.elicitation.timeout)
            }
            "elicitation/create" => (None, Duration::ZERO),
            "roots/list" => (client.roots.as_ref(), settings.timeout),
            _ => (client.fallback.as_ref(), settings.timeout),
        };
        let unknown =
            || RpcError::new(RpcError::METHOD_NOT_FOUND, "the host has no handler for this method");
        let handler = handler.ok_or_else(unknown)?.clone();
        let busy =
            |_| failed(format!("the host is already working on {MAX_RUNNING_HANDLERS} requests"));
        let slot = self.slots.clone().try_acquire_owned().map_err(busy)?;
        let params = match method {
            "sampling/createMessage" => self.limit_sampling(params)?,
            _ => json::owned_line(params),
        };
        let params =
            LazyValue::new(params).ok_or_else(|| invalid("the parameters cannot be read"))?;
        let (method, params) = (method.to_owned(), Arc::new(params));
        Ok(Plan::Run(Job { handler, method, params, limit, is_tied, _slot: slot }))
    }

    fn elicitation_handler(&self, params: &RawValue) -> Result<&Handler, RpcError> {
        let mode = json::member(params, "mode").map_or(Some("form".to_owned()), json::parse);
        let handler = match mode.as_deref() {
            Some("form") => self.client.form.as_ref(),
            Some("url") => self.client.url.as_ref(),
            _ => None,
        };
        handler.ok_or_else(|| invalid("the host has not declared this mode of elicitation"))
    }

    /// Gives the parameters with a `maxTokens` that is within the cap.
    fn limit_sampling(&self, params: &RawValue) -> Result<Box<RawValue>, RpcError> {
        let limits = self.context.latest().sampling;
        if !json::is_object(params) {
            return Err(invalid("the parameters are not an object"));
        }
        let [tools, choice, asked] = json::members(params, ["tools", "toolChoice", "maxTokens"]);
        let declared = self.client.capabilities.get("sampling").and_then(|it| it.get("tools"));
        if declared.is_none() && !self.client.is_relay && tools.or(choice).is_some() {
            return Err(invalid("the host has not declared sampling with tools"));
        }
        self.count_sampling(limits.max_rpm)?;
        let allowed = 0.0..=f64::from(limits.max_tokens_cap);
        Ok(match asked.filter(|asked| json::parse(asked).is_some_and(|it| allowed.contains(&it))) {
            Some(asked) => with_member(params, "maxTokens", &asked),
            None => with_member(params, "maxTokens", &limits.max_tokens_cap),
        })
    }

    fn count_sampling(&self, max_rpm: u32) -> Result<(), RpcError> {
        let recent = &mut self.sampled_at.lock();
        while recent.front().is_some_and(|at| at.elapsed() >= RATE_WINDOW) {
            recent.pop_front();
        }
        if recent.len() >= max_rpm as usize {
            return Err(failed(format!("sampling is limited to {max_rpm} requests a minute")));
        }
        recent.push_back(Instant::now());
        Ok(())
    }

    pub async fn run(
        &self,
        plan: Result<Plan, RpcError>,
        call: Option<Arc<CallScope>>,
    ) -> Result<Box<RawValue>, RpcError> {
        let Plan::Run(job) = plan? else { return Ok(json::raw(&json!({}))) };
        let Job { handler, method, params, limit, is_tied, _slot } = job;
        let asks_a_person = method == "elicitation/create";
        let clock = call.as_ref().map_or(&self.context.clock, |call| &call.clock);
        let _paused = asks_a_person.then(|| clock.pause(Pause::Elicitation));
        let form = asks_a_person.then(|| params.clone());
        // Servers ask for the roots at any time, and need them whatever becomes of a call.
        let cancelled_with = call.clone().filter(|_| method != "roots/list");
        let cancellation = Cancellation(Arc::default());
        let mut unfinished = CancelOnDrop(Some(cancellation.clone()));
        let request = ServerRequest {
            server: self.context.settings.name.clone(),
            method,
            params,
            cancellation,
            call,
            is_tied,
        };
        let answer = timeout(limit, CatchPanic(async move { handler(request).await }));
        let outcome = tokio::select! {
            biased;
            Some(()) = async { cancelled_with.as_ref()?.abandoned().await; Some(()) } => {
                return asks_a_person.then(|| json::raw(&json!({ "action": "cancel" }))).ok_or_else(CallScope::given_up);
            }
            outcome = answer => outcome.ok_or_else(|| failed(format!("the host did not answer within {limit:?}")))?,
        };
        unfinished.0 = None;
        let answer = outcome.map_err(|_| failed("the host's handler panicked"))??;
        Ok(form
            .and_then(|form| with_defaults(&answer, form.raw()))
            .unwrap_or_else(|| json::raw(&answer)))
    }

    /// Answers one of the `inputRequests` of a result or a task.
    pub async fn answer_input(
        &self,
        request: &RawValue,
        call: Option<&Arc<CallScope>>,
    ) -> Result<Box<RawValue>, Error> {
        let (method, plan) = self.plan_input(request);
        self.run(plan, call.cloned()).await.map_err(|refusal| self.input_refused(&method, refusal))
    }

    /// Applies the limits to one of the `inputRequests` that the host's own client will answer.
    pub fn check_input(&self, request: &RawValue) -> Result<(), Error> {
        let (method, plan) = self.plan_input(request);
        plan.map(drop).map_err(|refusal| self.input_refused(&method, refusal))
    }

    fn plan_input(&self, request: &RawValue) -> (String, Result<Plan, RpcError>) {
        let [method, params] = json::members(request, ["method", "params"]);
        let method: String = method.and_then(json::parse).unwrap_or_default();
        let plan = self.plan(&method, params, true);
        (method, plan)
    }

    fn input_refused(&self, method: &str, refusal: RpcError) -> Error {
        let message = format!("the server needs {method} first, which failed: {refusal}");
        let failure = Failure::new(FailureKind::Other, self.context.secrets.scrub(&message));
        Error::failed(ErrorKind::InputRefused, failure.with_source(refusal))
    }
}

/// An accepted form with the fields that it has left out, or `None` if there are none.
fn with_defaults(answer: &Value, params: &RawValue) -> Option<Box<RawValue>> {
    let given = &answer["content"];
    if answer["action"] != "accept" || !(given.is_null() || given.is_object()) {
        return None;
    }
    let fields = json::member_at(params, &["requestedSchema", "properties"])?;
    let mut content = None;
    json::for_each_member(fields.get(), |name, field| {
        json::for_each_member(field.get(), |keyword, default| {
            if keyword == "default" && given.get(name).is_none() {
                let begin = || ObjectBuilder::from(&json::raw(given), None);
                content.get_or_insert_with(begin).push(name, default);
            }
        });
    });
    Some(with_member(&json::raw(answer), "content", &content?.finish()))
}

struct CancelOnDrop(Option<Cancellation>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(Cancellation(signal)) = &self.0 {
            _ = signal.set(());
        }
    }
}

fn invalid(message: &str) -> RpcError {
    RpcError::new(RpcError::INVALID_PARAMS, message)
}

fn failed(message: impl Into<String>) -> RpcError {
    RpcError::new(RpcError::INTERNAL_ERROR, message)
}
