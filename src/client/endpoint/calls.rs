//! The calls that a host can make.

/// What an argument that is to be completed belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reference<'a> {
    /// The prompt of this name.
    Prompt(&'a str),
    /// The resource template with this URI.
    Resource(&'a str),
}

/// Writes the call methods for a type with a `route` method, so that `Tether` and `Connected` have the same.
macro_rules! impl_calls {
($(#[$doc:meta])* $caller:ty) => {
const _: () = {
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use $crate::{
    client::endpoint::{Reference, perform},
    client::error::Error,
    client::task::{Task, TaskHandle},
    client::session::{CallOptions, Notification, Request, Setting},
    protocol::{
        Completion, List, LogLevel, Method, Prompt, PromptResult, RequestBuilder, Resource,
        ResourceResult, ResourceTemplate, Tool, ToolResult, object_of,
    },
};

$(#[$doc])*
impl $caller {
    /// Calls a tool. `arguments` must serialise to an object, or to `null` for none.
    ///
    /// If the server runs it as a task, that is followed to its result. Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If no result came. A failure that the tool itself reports is a result: see
    /// [`ToolResult::is_error`].
    pub async fn call_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<ToolResult, Error> {
        self.call_tool_with(name, arguments, CallOptions::new()).await
    }

    /// [`call_tool`](Self::call_tool) with its own timeout, `_meta` or progress callback.
    ///
    /// Dropping the future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If no result came.
    pub async fn call_tool_with(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<ToolResult, Error> {
        let mut request = Request::with_arguments(Method::CALL_TOOL, name, arguments, options)?;
        perform::call_tool(self.route(), &mut request).await
    }

    /// Starts a tool call, as a task wherever the tool allows one.
    ///
    /// It returns when the server has made a task of it, or else when it has answered. Dropping the
    /// future cancels the call at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If neither a task nor a result came.
    pub async fn start_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: CallOptions,
    ) -> Result<Task, Error> {
        let mut request = Request::with_arguments(Method::CALL_TOOL, name, arguments, options)?;
        Task::start(self.into(), &mut request).await
    }

    /// Takes up a task that was started earlier. The tool is not called again. Cancel safe.
    ///
    /// # Errors
    ///
    /// If there is no session, or the task belongs to a server of another [identity](crate::Identity).
    pub async fn resume_task(&self, handle: TaskHandle, options: CallOptions) -> Result<Task, Error> {
        Task::resume(self.into(), handle, options).await
    }

    /// Asks the server for its tools now, and publishes them. [`tools`](crate::Tether::tools) does not ask.
    /// Cancel safe.
    ///
    /// # Errors
    ///
    /// If a page of the list cannot be read.
    pub async fn list_tools(&self) -> Result<Arc<[Tool]>, Error> {
        perform::list_tools(self.route()).await
    }

    /// All of the server's resources; none if it does not offer any. Cancel safe.
    ///
    /// # Errors
    ///
    /// If a page of the list cannot be read.
    pub async fn list_resources(&self) -> Result<Vec<Resource>, Error> {
        perform::list(self.route(), List::RESOURCES, Resource).await
    }

    /// All of the server's resource templates; none if it does not offer any. Cancel safe.
    ///
    /// # Errors
    ///
    /// If a page of the list cannot be read.
    pub async fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        perform::list(self.route(), List::TEMPLATES, ResourceTemplate).await
    }

    /// Reads a resource. Cancel safe.
    ///
    /// # Errors
    ///
    /// If no result came, as when there is no such resource.
    pub async fn read_resource(&self, uri: &str) -> Result<ResourceResult, Error> {
        perform::request(self.route(), Request::new(RequestBuilder::new(Method::READ_RESOURCE).about(uri)))
            .await
            .map(ResourceResult)
    }

    /// Asks for a [notification](crate::NoticeKind::ResourceUpdated) whenever a resource changes, in this
    /// session and all later ones. If the future is dropped, it may or may not have taken effect.
    ///
    /// # Errors
    ///
    /// If there is no session, or the server refuses.
    pub async fn subscribe(&self, uri: &str) -> Result<(), Error> {
        perform::set(self.route(), Setting::Subscribe(uri.to_owned())).await
    }

    /// Ends a subscription. Later sessions do not restore it, even if this fails or is dropped.
    ///
    /// # Errors
    ///
    /// If there is no session, or the server refuses.
    pub async fn unsubscribe(&self, uri: &str) -> Result<(), Error> {
        $crate::client::endpoint::Route::server(self.route()).remember_subscription(uri, false);
        perform::set(self.route(), Setting::Unsubscribe(uri.to_owned())).await
    }

    /// All of the server's prompts; none if it does not offer any. Cancel safe.
    ///
    /// # Errors
    ///
    /// If a page of the list cannot be read.
    pub async fn list_prompts(&self) -> Result<Vec<Prompt>, Error> {
        perform::list(self.route(), List::PROMPTS, Prompt).await
    }

    /// Fills in a prompt. `arguments` must serialise to an object of strings, or to `null`. Cancel safe.
    ///
    /// # Errors
    ///
    /// If no result came, as when there is no such prompt.
    pub async fn get_prompt(
        &self,
        name: &str,
        arguments: impl Serialize,
    ) -> Result<PromptResult, Error> {
        let request =
            Request::with_arguments(Method::GET_PROMPT, name, arguments, CallOptions::new())?;
        perform::request(self.route(), request).await.map(PromptResult)
    }

    /// Suggests values for `argument` that fit what has been `typed`. `context` holds the arguments
    /// that already have a value. Cancel safe.
    ///
    /// # Errors
    ///
    /// If no result came, as when the server offers no completion.
    pub async fn complete(
        &self,
        reference: Reference<'_>,
        argument: &str,
        typed: &str,
        context: &[(&str, &str)],
    ) -> Result<Completion, Error> {
        let reference = match reference {
            Reference::Prompt(name) => json!({ "type": "ref/prompt", "name": name }),
            Reference::Resource(uri) => json!({ "type": "ref/resource", "uri": uri }),
        };
        let mut params =
            json!({ "ref": reference, "argument": { "name": argument, "value": typed } });
        if !context.is_empty() {
            params["context"] = json!({ "arguments": context.iter().copied().collect::<Value>() });
        }
        let request = Request::raw(Method::COMPLETE.name, params, CallOptions::new())?;
        perform::request(self.route(), request.typed()).await.map(Completion)
    }

    /// Asks for the server's log messages from `level` up, as [notifications](crate::NoticeKind::Log), in
    /// this session and all later ones. If the future is dropped, it may or may not have taken effect.
    ///
    /// # Errors
    ///
    /// If there is no session, or the server refuses.
    pub async fn set_log_level(&self, level: LogLevel) -> Result<(), Error> {
        perform::set(self.route(), Setting::LogLevel(level)).await
    }

    /// Sends any request, and gives its raw result. `params` must serialise to an object, or to `null`.
    ///
    /// It neither asks for a task nor follows one, and a result of an unknown `resultType` comes as
    /// it is. Dropping the future cancels the request at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If no result came.
    pub async fn request(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<Box<RawValue>, Error> {
        self.request_with(method, params, CallOptions::new()).await
    }

    /// [`request`](Self::request) with its own timeout, `_meta` or progress callback.
    ///
    /// Dropping the future cancels the request at the server, which may still have run it.
    ///
    /// # Errors
    ///
    /// If no result came.
    pub async fn request_with(
        &self,
        method: &str,
        params: impl Serialize,
        options: CallOptions,
    ) -> Result<Box<RawValue>, Error> {
        perform::request(self.route(), Request::raw(method, params, options)?).await
    }

    /// Sends any notification, once. `params` must serialise to an object, or to `null`.
    ///
    /// If the future is dropped, the notification is sent whole or not at all.
    ///
    /// # Errors
    ///
    /// If there is no session, or the transport does not take it.
    pub async fn notify(&self, method: &str, params: impl Serialize) -> Result<(), Error> {
        let params = object_of(params).map_err(Error::invalid_arguments)?;
        perform::notify(self.route(), Notification { method: method.to_owned(), params }).await
    }

}
};
};
}

pub(crate) use impl_calls;
