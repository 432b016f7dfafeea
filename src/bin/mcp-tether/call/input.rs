//! What to call, and with what: the server and the tool, then JSON, stdin or `key=value` pairs.

use std::{collections::BTreeMap, io};

use mcp_tether::Tool;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::AsyncReadExt;

use crate::{
    exit::Exit,
    output,
    schema::Schema,
    target::{is_url, join_names},
};

/// Twice what a server may send by default, and more than servers take.
const MAX_STDIN_MIB: usize = 64;

pub struct Input {
    object: Box<RawValue>,
    /// Each key with its values, of which a list may have several.
    pairs: BTreeMap<String, Vec<String>>,
}

impl Input {
    /// `words` are a JSON object or `-`, pairs, or the one and then the others.
    pub async fn read(mut words: Vec<String>) -> Result<Self, Exit> {
        let json =
            words.first().is_some_and(|word| as_pair(word).is_none()).then(|| words.remove(0));
        let mut pairs = BTreeMap::<_, Vec<_>>::new();
        for word in &words {
            let (key, value) = as_pair(word).ok_or_else(|| {
                Exit::usage(r#"too many words; quote each as one, such as 'key=two words' or '{"key": "value"}'"#)
            })?;
            pairs.entry(key.to_owned()).or_default().push(value.to_owned());
        }
        Ok(Self { object: read_object(json).await?, pairs })
    }

    pub fn needs_schema(&self) -> bool {
        !self.pairs.is_empty()
    }

    /// The object, in which each pair has the type that the tool gives its key.
    pub fn typed(self, tool: Option<&Tool>) -> Result<Box<RawValue>, Exit> {
        if self.pairs.is_empty() {
            return Ok(self.object);
        }
        let root = tool.map(|tool| Schema::parse(tool.input_schema())).unwrap_or_default();
        let (schema, mut object): (_, BTreeMap<String, Box<RawValue>>) =
            (Schema::of(&root), serde_json::from_str(self.object.get()).map_err(Exit::usage)?);
        for (key, values) in self.pairs {
            let known = schema.properties();
            let property = known.iter().find(|property| property.name == key);
            if property.is_none() && !known.is_empty() {
                let names = join_names(known.iter().map(|property| property.name));
                output::warning(&format!("the tool has no parameter `{key}`; it has {names}"));
            }
            let value = property.map_or(Schema::ANY, |property| property.schema).read(&values);
            object.insert(
                key.clone(),
                value.map_err(|problem| Exit::usage(format!("`{key}` {problem}")))?,
            );
        }
        to_raw_value(&object).map_err(Exit::usage)
    }
}

pub fn as_pair(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(key, _)| !key.is_empty() && !looks_like_json(key))
}

/// True for malformed JSON too, so that the error is about that.
pub fn looks_like_json(word: &str) -> bool {
    word == "-" || word.trim_start().starts_with(['{', '[', '"', '\''])
}

async fn read_object(word: Option<String>) -> Result<Box<RawValue>, Exit> {
    let text = match word {
        None => "{}".into(),
        Some(word) if word != "-" => word,
        Some(_) => read_stdin()
            .await
            .map_err(|error| Exit::usage(format!("cannot read the arguments: {error}")))?,
    };
    let problem = match serde_json::from_str::<Box<RawValue>>(&text) {
        Ok(arguments) if arguments.get().starts_with('{') => return Ok(arguments),
        Ok(_) => "not a JSON object".into(),
        Err(error) => format!("not valid JSON: {error}"),
    };
    Err(Exit::usage(format!(
        r#"the arguments are {problem}; write them as key=value, or as '{{"key": "value"}}'"#
    )))
}

async fn read_stdin() -> io::Result<String> {
    let mut bytes = Vec::new();
    let limit = MAX_STDIN_MIB << 20;
    if tokio::io::stdin().take(limit as u64 + 1).read_to_end(&mut bytes).await? > limit {
        return Err(io::Error::other(format!("they are longer than {MAX_STDIN_MIB} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(io::Error::other("they are not UTF-8")),
    }
}

pub struct Positionals {
    /// A URL, or a name in the config.
    pub server: Option<String>,
    pub tool: String,
    pub arguments: Vec<String>,
}

impl Positionals {
    /// `is_command` says that the server is given after `--`, and so is not among the words.
    pub fn parse(mut words: Vec<String>, is_command: bool) -> Result<Self, Exit> {
        let mut server = words.iter().position(|word| is_url(word)).map(|at| words.remove(at));
        let may_name_a_server = server.is_none() && !is_command;
        let starts_with_a_server = match words.as_slice() {
            // A tool's name may hold `=`, and JSON never follows a pair.
            [_, _, third] if looks_like_json(third) => true,
            [_, second, ..] => !looks_like_json(second) && as_pair(second).is_none(),
            _ => false,
        };
        let mut words = words.into_iter();
        if may_name_a_server && starts_with_a_server {
            server = words.next();
        }
        match words.next().filter(|tool| !tool.starts_with('{')) {
            Some(tool) => Ok(Self { server, tool, arguments: words.collect() }),
            None => Err(Exit::usage("no tool is named; `mcp-tether tools` lists them")),
        }
    }
}
