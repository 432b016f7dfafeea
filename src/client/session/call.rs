//! One sending of a host's call: its timeout, its progress, and the rounds that a server may ask for.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::{
    CallOptions, Connection, Request, Tasks,
    exchange::{Exchange, Sending},
    pending::{LazyReply, Role},
};
use crate::{
    client::{
        error::{Delivery, Error, ErrorKind},
        handlers::CallScope,
    },
    protocol::{Progress, RpcError, input_requests, json, members_of},
    util::{clock::Deadline, unwind::Panic},
};

/// A server that keeps asking for input is looping; a real dialogue is far shorter.
const MAX_ROUNDS: usize = 16;
/// Reports that a slow callback has not taken yet. Later ones still restart the timeout.
const MAX_QUEUED_PROGRESS: usize = 1024;

impl Connection {
    pub(super) async fn call(&self, call: &mut Request, deadline: &mut Deadline) -> LazyReply {
        if self.is_stateless() {
            return Box::pin(self.call_with_input_rounds(call, deadline)).await;
        }
        call.may_be_task = self.asks_for_task(call);
        self.round(call, if call.may_be_task { r#""task":{}"# } else { "" }, deadline).await
    }

    fn asks_for_task(&self, call: &Request) -> bool {
        let tool = call.tool().filter(|_| call.tasks != Tasks::Raw && self.takes_tasks());
        let is_required = tool.and_then(|tool| self.requires_task(tool));
        is_required.is_some_and(|is_required| is_required || call.tasks == Tasks::Prefer)
    }

    pub fn call_deadline(&self, timeout: std::time::Duration) -> Deadline {
        self.server.context.clock.call_deadline(timeout)
    }

    /// Runs a step of a call that is not an exchange of its own.
    pub async fn with_deadline<T>(
        &self,
        deadline: &mut Deadline,
        step: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let in_session = pin!(async {
            tokio::select! {
                biased;
                outcome = step => outcome,
                failure = self.ended.wait() => Err(Error::connection(failure.clone())),
            }
        });
        deadline.within(in_session).await.unwrap_or_else(|| Err(Error::timed_out(deadline)))
    }

    /// Sends the call again for as long as a stateless server asks for input first.
    async fn call_with_input_rounds(
        &self,
        call: &mut Request,
        deadline: &mut Deadline,
    ) -> LazyReply {
        let mut input = String::new();
        for round in 0..MAX_ROUNDS {
            let outcome = self.round_with_fresh_headers(call, &input, deadline).await;
            let result = outcome.map_err(|error| error.may_have_run(round > 0))?;
            let kind =
                result.read(|result| json::member_of_text(result, "resultType").map(name_of));
            match kind.as_deref().unwrap_or("complete") {
                "complete" => return Ok(result),
                "input_required" if call.options.relay().is_some_and(|it| it.relays_input) => {
                    let requests = input_requests(json::member(result.raw(), "inputRequests"));
                    for request in requests.map_err(Error::malformed)?.values() {
                        let checked = self.server.handlers.check_input(request);
                        checked.map_err(|error| error.may_have_run(true))?;
                    }
                    return Ok(result);
                }
                "input_required" => {}
                _ if call.tasks == Tasks::Raw => return Ok(result),
                "task" if call.tool().is_some() => {
                    call.may_be_task = true;
                    return Ok(result);
                }
                other => {
                    let kind = self.server.context.secrets.scrub(other);
                    return Err(Error::malformed(format!(
                        "the reply has the unknown resultType {kind}"
                    )));
                }
            }
            let [requests, state] = json::members(result.raw(), ["inputRequests", "requestState"]);
            let gathered = self
                .with_deadline(deadline, self.gather_input(requests, state, call.scope.as_ref()))
                .await;
            input = gathered.map_err(|error| error.may_have_run(true))?;
        }
        Err(Error::malformed(format!("the server still asked for input after {MAX_ROUNDS} rounds")))
    }

    /// A header mismatch means that a tool's schema has changed, and that the call did not run.
    async fn round_with_fresh_headers(
        &self,
        call: &mut Request,
        input: &str,
        deadline: &mut Deadline,
    ) -> LazyReply {
        match self.round(call, input, deadline).await {
            Err(error) if is_header_mismatch(&error) && self.is_stateless_http(self.revision()) => {
                self.with_deadline(deadline, self.relist(true)).await.map_err(|_| error)?;
                self.round(call, input, deadline).await
            }
            outcome => outcome,
        }
    }

    async fn round(&self, call: &mut Request, input: &str, deadline: &mut Deadline) -> LazyReply {
        if deadline.has_passed() {
            return Err(Error::timed_out(deadline));
        }
        // A reload can have hidden the tool while the call waited.
        self.server.check_filter(call)?;
        if let Some(approved) = &call.approved
            && self.tool(approved.name()).as_ref() != Some(approved)
        {
            let message =
                "the server has changed the tool since the call was approved; call it again";
            return Err(Error::new(ErrorKind::Denied, message));
        }
        let queue = call.options.on_progress.is_some().then(|| mpsc::channel(MAX_QUEUED_PROGRESS));
        let (progress, reports) = queue.unzip();
        let meta = call.meta(self.is_stateless());
        let mut exchange = self.start(Sending {
            more: input,
            meta: &meta,
            headers: self.headers_for(call),
            wants_progress: call.wants_progress(),
            progress,
            repeatable: call.may_be_repeated(),
            attended: true,
            scope: call.scope.clone(),
            takes_tasks: call.tasks != Tasks::Raw,
            capabilities: call.options.relay().and_then(|relay| relay.capabilities.as_ref()),
            ..self.sending(&mut call.builder, Role::Call)
        })?;
        let id = exchange.id;
        call.last_id = id;
        let progressed_at = || self.pending.update(id, |request| request.progressed_at.take())?;
        let reply = {
            let reply = pin!(reply_with_progress(
                &mut exchange,
                reports,
                &call.options,
                &mut call.progress
            ));
            deadline.within_progress(reply, progressed_at).await
        };
        reply.ok_or_else(|| exchange.time_out(deadline))?.map_err(|panic| {
            let failure = self.server.context.panicked("reporting progress", &panic);
            Error::connection(failure).may_have_run(exchange.ticket.abandon())
        })?
    }

    fn headers_for(&self, call: &Request) -> Vec<(String, String)> {
        let tool = call.tool().filter(|_| self.is_stateless_http(self.revision()));
        tool.map(|tool| self.argument_headers(tool, call.builder.arguments())).unwrap_or_default()
    }

    /// Runs the host's handlers, and gives the parameters that the next round adds.
    async fn gather_input(
        &self,
        requests: Option<&RawValue>,
        state: Option<&RawValue>,
        scope: Option<&Arc<CallScope>>,
    ) -> Result<String, Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Input<'a> {
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            input_responses: BTreeMap<String, Box<RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            request_state: Option<&'a RawValue>,
        }
        let mut input_responses = BTreeMap::new();
        for (key, request) in input_requests(requests).map_err(Error::malformed)? {
            input_responses.insert(key, self.server.handlers.answer_input(request, scope).await?);
        }
        Ok(members_of(&Input { input_responses, request_state: state }))
    }
}

fn name_of(kind: &RawValue) -> String {
    json::parse::<&str>(kind).unwrap_or(kind.get()).into()
}

fn is_header_mismatch(error: &Error) -> bool {
    let in_failure = || std::error::Error::source(error.failure()?)?.downcast_ref::<RpcError>();
    let refusal = error.rpc().or_else(in_failure).filter(|_| error.delivery() != Delivery::Unknown);
    refusal.is_some_and(|refusal| refusal.code() == RpcError::HEADER_MISMATCH)
}

/// Hands each report to the host's callback, in the task that awaits the call.
async fn reply_with_progress(
    exchange: &mut Exchange<'_>,
    reports: Option<mpsc::Receiver<Progress>>,
    options: &CallOptions,
    highest: &mut f64,
) -> Result<LazyReply, Panic> {
    let Some(mut reports) = reports else { return Ok(exchange.reply().await) };
    let mut show = |report: Progress| {
        *highest = highest.max(report.progress());
        options.report(report)
    };
    loop {
        tokio::select! {
            biased;
            Some(report) = reports.recv() => show(report)?,
            reply = exchange.reply() => {
                while let Ok(report) = reports.try_recv() {
                    show(report)?;
                }
                return Ok(reply);
            }
        }
    }
}
