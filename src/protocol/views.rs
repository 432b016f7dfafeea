//! What servers list and return. Each type keeps its JSON whole, and reads from it on request.

use std::{fmt, sync::OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::{json, value::RawValue};

use super::{
    LazyRaw,
    json::{self, field, member, scanner::Scanner},
};

/// Declares a wrapper of one raw object, with a getter for each of the given strings.
macro_rules! view {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $getter:ident: $key:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(pub(crate) Box<RawValue>);

        impl $name {
            $(
                $(#[$field_doc])*
                pub fn $getter(&self) -> Option<String> {
                    field(&self.0, $key)
                }
            )*

            /// The server's JSON, on one line, unknown members too. This is also how it serialises.
            pub fn json(&self) -> &RawValue {
                &self.0
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.0.serialize(serializer)
            }
        }

        /// From any JSON object, with serde_json.
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                object(deserializer).map(Self)
            }
        }
    };
}

fn object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<RawValue>, D::Error> {
    let json = Box::<RawValue>::deserialize(deserializer)?;
    if !json::is_object(&json) || json::is_too_deep(&json) {
        return Err(D::Error::custom("expected a JSON object of at most 127 levels"));
    }
    Ok(json::owned_line(&json))
}

fn items<T>(object: &RawValue, key: &str, wrap: fn(Box<RawValue>) -> T) -> Vec<T> {
    field::<Vec<Box<RawValue>>>(object, key).into_iter().flatten().map(wrap).collect()
}

/// The result of a tool call. A tool's own failure is a result too: see [`Self::is_error`].
#[derive(Clone)]
pub struct ToolResult(ResultParts);

#[derive(Clone)]
struct ResultParts {
    json: LazyRaw,
    structured: OnceLock<Option<Box<RawValue>>>,
}

impl fmt::Debug for ToolResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ToolResult").field(&self.json()).finish()
    }
}

impl Serialize for ToolResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

/// From any JSON object, with serde_json.
impl<'de> Deserialize<'de> for ToolResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        object(deserializer).map(|json| Self::new(json.into()))
    }
}

impl ToolResult {
    pub(crate) fn new(json: LazyRaw) -> Self {
        Self(ResultParts { json, structured: OnceLock::new() })
    }

    #[cfg(feature = "gateway")]
    pub(crate) fn into_json(self) -> LazyRaw {
        self.0.json
    }

    /// The server's JSON, on one line, unknown members too. This is also how it serialises.
    pub fn json(&self) -> &RawValue {
        self.0.json.raw()
    }

    /// A result with one block of text. Deserialize any other from its JSON.
    pub fn from_text(text: &str) -> Self {
        Self::of_text(text, false)
    }

    /// The same, for a tool that has failed.
    pub fn from_error_text(text: &str) -> Self {
        Self::of_text(text, true)
    }

    fn of_text(text: &str, is_error: bool) -> Self {
        let result = json!({ "content": [{ "type": "text", "text": text }], "isError": is_error });
        Self::new(json::raw(&result).into())
    }

    /// Whether the tool reports that it failed.
    pub fn is_error(&self) -> bool {
        self.0.json.read(|result| json::member_of_text(result, "isError").and_then(json::parse))
            == Some(true)
    }

    /// The blocks of `content`.
    pub fn content(&self) -> Vec<Content> {
        let blocks: Option<Vec<_>> =
            self.0.json.read(|result| json::parse(json::member_of_text(result, "content")?));
        blocks.into_iter().flatten().map(Content).collect()
    }

    /// The text of all blocks that have any, joined by line breaks. [`to_text`](Self::to_text) has the rest too.
    pub fn text(&self) -> String {
        let mut joined = None;
        self.0.json.read(|result| {
            Scanner::new(result).object(|scanner, key| match (key, scanner.peek()?) {
                ("content", b'[') => {
                    joined = None;
                    scanner.array(|scanner| push_text(scanner, &mut joined))
                }
                _ => scanner.skip(),
            })
        });
        joined.unwrap_or_default()
    }

    /// The `structuredContent` member.
    pub fn structured_content(&self) -> Option<&RawValue> {
        let copy = |result: &str| {
            json::member_of_text(result, "structuredContent").map(RawValue::to_owned)
        };
        self.0.structured.get_or_init(|| self.0.json.read(copy)).as_deref()
    }

    /// The `structuredContent` member, as a type of the host's own.
    ///
    /// # Errors
    ///
    /// If it does not fit `T`. A result without one counts as `null`, which fits an `Option`.
    pub fn structured_as<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.structured_content().unwrap_or(RawValue::NULL).get())
    }
}

/// Adds the text of the block that comes next, if it has any, as a further line.
fn push_text(scanner: &mut Scanner<'_>, joined: &mut Option<String>) -> Option<()> {
    if scanner.peek()? != b'{' {
        return scanner.skip();
    }
    let mut text = None;
    scanner.object(|scanner, key| match (key, scanner.peek()?) {
        ("text", b'"') => scanner.string().map(|found| text = Some(found)),
        _ => scanner.skip(),
    })?;
    match (joined, text) {
        (Some(joined), Some(text)) => joined.extend(["\n", &text]),
        (joined @ None, text) => *joined = text.map(String::from),
        (Some(_), None) => {}
    }
    Some(())
}

view! {
    /// One block of a tool's result, of a prompt's message or of a resource.
    Content {
        /// Its `type`, such as `text` or `image`. The contents of a resource have none.
        kind: "type",
        /// Its text.
        text: "text",
        /// Its media type.
        mime_type: "mimeType",
        /// The resource that it links to or comes from.
        uri: "uri",
    }
}

impl Content {
    /// The bytes of an image, a sound or a binary resource, in base64.
    pub fn base64(&self) -> Option<String> {
        json::members(&self.0, ["data", "blob"]).into_iter().flatten().find_map(json::parse)
    }

    /// The contents of an embedded resource.
    pub fn resource(&self) -> Option<Self> {
        field(&self.0, "resource").map(Self)
    }
}

view! {
    /// A resource that a server lists.
    Resource {
        /// What to read it by.
        uri: "uri",
        /// Its name.
        name: "name",
        /// Its name for people.
        title: "title",
        /// What it holds.
        description: "description",
        /// Its media type.
        mime_type: "mimeType",
    }
}

view! {
    /// A family of resources that a server lists.
    ResourceTemplate {
        /// The RFC 6570 template of their URIs.
        uri_template: "uriTemplate",
        /// Its name.
        name: "name",
        /// Its name for people.
        title: "title",
        /// What they hold.
        description: "description",
        /// Their media type.
        mime_type: "mimeType",
    }
}

view! {
    /// The result of reading a resource.
    ResourceResult {}
}

impl ResourceResult {
    /// The blocks of `contents`.
    pub fn contents(&self) -> Vec<Content> {
        items(&self.0, "contents", Content)
    }
}

view! {
    /// A prompt that a server lists.
    Prompt {
        /// What to get it by.
        name: "name",
        /// Its name for people.
        title: "title",
        /// What it is for.
        description: "description",
    }
}

impl Prompt {
    /// The array that describes its arguments.
    pub fn arguments(&self) -> Option<&RawValue> {
        member(&self.0, "arguments")
    }
}

view! {
    /// A prompt, filled in.
    PromptResult {
        /// What it is for.
        description: "description",
    }
}

impl PromptResult {
    /// Its messages, in order.
    pub fn messages(&self) -> Vec<PromptMessage> {
        items(&self.0, "messages", PromptMessage)
    }
}

view! {
    /// One message of a prompt.
    PromptMessage {
        /// `user` or `assistant`.
        role: "role",
    }
}

impl PromptMessage {
    /// What it says.
    pub fn content(&self) -> Option<Content> {
        field(&self.0, "content").map(Content)
    }
}

view! {
    /// Suggestions for the value of an argument.
    Completion {}
}

impl Completion {
    /// The suggestions, best first.
    pub fn values(&self) -> Vec<String> {
        member(&self.0, "completion").and_then(|inner| field(inner, "values")).unwrap_or_default()
    }

    /// Whether the server has more than it sent.
    pub fn has_more(&self) -> bool {
        member(&self.0, "completion").and_then(|inner| field(inner, "hasMore")).unwrap_or(false)
    }
}

view! {
    /// A report on a call that is still running.
    Progress {
        /// What the server is doing.
        message: "message",
    }
}

impl Progress {
    /// How much is done, in the server's own unit.
    pub fn progress(&self) -> f64 {
        field(&self.0, "progress").unwrap_or(0.0)
    }

    /// How much there is to do, if the server knows.
    pub fn total(&self) -> Option<f64> {
        field(&self.0, "total")
    }
}
