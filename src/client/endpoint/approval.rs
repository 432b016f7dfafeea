//! Asks the host before a tool is called. Whatever goes wrong here, the call is not sent.

use serde_json::value::RawValue;

use super::{Dispatch, Route, stopping};
use crate::{
    client::{
        error::{Error, ErrorKind},
        handlers::{Approval, PendingCall},
        session::{Request, ResolveTool},
    },
    protocol::{Method, json},
    util::{clock::Pause, printable::shortened_name, unwind::CatchPanic},
};

impl<R: Route + ?Sized> Dispatch<'_, R> {
    pub(super) fn needs_approval(&self, method: &str) -> bool {
        !self.server().handlers.client.approvers.is_empty() && method == Method::CALL_TOOL.name
    }

    pub(super) async fn approve(&mut self, request: &mut Request) -> Result<(), Error> {
        let (server, name) = (self.server(), request.tool().unwrap_or_default());
        let Some(tool) = self.run(&mut ResolveTool(name)).await.map_err(Error::before_sending)?
        else {
            let name = shortened_name(name);
            return Err(Error::new(
                ErrorKind::UnknownTool,
                format!("the server lists no tool `{name}`"),
            ));
        };
        let denied =
            |reason: &str| Error::new(ErrorKind::Denied, server.context.secrets.scrub(reason));
        let _paused = self.deadline.own_clock().pause(Pause::All);
        // The request stays as it is until all have agreed, since a reload may make them start over.
        let mut rewritten = None;
        for approver in &server.handlers.client.approvers {
            let arguments = match &rewritten {
                Some(arguments) => Ok(json::raw(arguments)),
                None => serde_json::from_slice::<Box<RawValue>>(request.builder.arguments()),
            };
            let call = PendingCall {
                server: server.name().to_owned(),
                tool: tool.clone(),
                arguments: arguments.unwrap_or_else(|_| json::raw(&serde_json::Map::new())),
                context: request.options.context.clone(),
            };
            let approval = tokio::select! {
                biased;
                () = stopping(self.route) => return Err(Error::stopped()),
                approval = CatchPanic(async { approver(call).await }) => approval,
            };
            match approval
                .map_err(|panic| denied(&format!("the approval hook panicked: {panic}")))?
            {
                Approval::Allow => {}
                Approval::Rewrite(arguments) => rewritten = Some(arguments),
                Approval::Deny(reason) => {
                    return Err(denied(&format!("the call was denied: {reason}")));
                }
            }
        }
        if let Some(arguments) = rewritten {
            request.builder.replace_arguments(&arguments).map_err(Error::invalid_arguments)?;
        }
        request.approved = Some(tool);
        Ok(())
    }
}
