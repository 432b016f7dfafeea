use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::value::RawValue;

use super::json::{self, field, member};

/// A tool that a server offers. Clones are cheap, and it serialises as the server's own JSON.
#[derive(Clone, Debug)]
pub struct Tool(Arc<Definition>);

#[derive(Debug)]
struct Definition {
    name: Box<str>,
    json: Box<RawValue>,
}

impl Tool {
    /// Reads one item of a list, or says what is wrong with it.
    pub(crate) fn read(item: &RawValue) -> Result<Self, &'static str> {
        let [name, schema] = json::members(item, ["name", "inputSchema"]);
        let name = name.and_then(json::parse::<Box<str>>).filter(|name| !name.is_empty());
        let name = name.ok_or("it has no name")?;
        if schema.is_some_and(|schema| !json::is_object(schema)) {
            return Err("its inputSchema is not an object");
        }
        Ok(Self(Arc::new(Definition { name, json: json::owned_line(item) })))
    }

    /// The server's own name for it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its name for people.
    pub fn title(&self) -> Option<String> {
        field(self.json(), "title")
    }

    /// What it does, for a model.
    pub fn description(&self) -> Option<String> {
        field(self.json(), "description")
    }

    /// The JSON Schema of its arguments. If the server gave none, that of any object.
    pub fn input_schema(&self) -> &RawValue {
        member(self.json(), "inputSchema").unwrap_or_else(|| {
            serde_json::from_str(r#"{"type":"object"}"#).unwrap_or(RawValue::NULL)
        })
    }

    /// The JSON Schema of its structured result.
    pub fn output_schema(&self) -> Option<&RawValue> {
        member(self.json(), "outputSchema")
    }

    /// The server's hints, such as `readOnlyHint`. Nothing checks them.
    pub fn annotations(&self) -> Option<&RawValue> {
        member(self.json(), "annotations")
    }

    /// Whether it claims to change nothing: `readOnlyHint`, which defaults to false.
    pub fn is_read_only(&self) -> bool {
        self.hint("readOnlyHint").unwrap_or(false)
    }

    /// Whether it may delete or overwrite: `destructiveHint`, which defaults to true, unless it is read-only.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.hint("destructiveHint").unwrap_or(true)
    }

    /// Whether a second call claims to change nothing more: `idempotentHint`, which defaults to
    /// false, or it is read-only.
    pub fn is_idempotent(&self) -> bool {
        self.is_read_only() || self.hint("idempotentHint").unwrap_or(false)
    }

    /// Whether it reaches things outside the server: `openWorldHint`, which defaults to true.
    pub fn is_open_world(&self) -> bool {
        self.hint("openWorldHint").unwrap_or(true)
    }

    /// False if `_meta.ui.visibility` is given and lacks `model`: the tool is for an app's own use.
    pub fn is_visible_to_model(&self) -> bool {
        json::member_at(self.json(), &["_meta", "ui", "visibility"]).is_none_or(|list| {
            let mut has_model = false;
            json::for_each_string(list, |audience| has_model |= audience == "model");
            has_model
        })
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<(Self, Definition)>() + self.name().len() + self.json().get().len()
    }

    /// By `execution.taskSupport`, of revision 2025-11-25. `None` if it cannot run as a task.
    pub(crate) fn requires_task(&self) -> Option<bool> {
        let support: String = field(member(self.json(), "execution")?, "taskSupport")?;
        matches!(&*support, "required" | "optional").then(|| support == "required")
    }

    fn hint(&self, name: &str) -> Option<bool> {
        field(self.annotations()?, name)
    }

    /// The server's JSON, on one line, unknown members too.
    pub fn json(&self) -> &RawValue {
        &self.0.json
    }
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        self.json().get() == other.json().get()
    }
}

impl Eq for Tool {}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Box::<RawValue>::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
