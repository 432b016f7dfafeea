//! Puts a server's elicitation to the person at the terminal, and reads what they type.

use std::{
    io::{self, BufRead as _, IsTerminal as _, Read as _},
    sync::Arc,
};

use anstream::{eprint, eprintln};
use mcp_tether::{Host, RpcError, ServerRequest};
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::{
    output::{self, BOLD, DIM, escape, escape_block},
    progress::Hidden,
    schema::{Property, Schema},
};

/// Far more than anyone types or pastes on one line.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Locked for a whole dialog, so that elicitations come one at a time. Stdin is not read before the first.
type Keyboard = Arc<Mutex<Option<mpsc::Receiver<String>>>>;

/// `host`, with handlers for form and URL elicitations.
pub fn asking(host: Host) -> Host {
    let keyboard = Keyboard::default();
    let ask = move |request| ask(keyboard.clone(), request);
    host.on_elicitation(ask.clone()).on_url_elicitation(ask)
}

async fn ask(keyboard: Keyboard, request: ServerRequest) -> Result<Value, RpcError> {
    let (server, params) = (request.server(), Schema::parse(request.raw_params()));
    let message = params["message"].as_str().unwrap_or_default();
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        output::warning(&format!(
            "there is no terminal, so this elicitation of `{server}` was declined: {message}"
        ));
        return Ok(json!({ "action": "decline" }));
    }
    let mut keyboard = keyboard.lock().await;
    let mut dialog = Dialog(keyboard.get_or_insert_with(typed_lines));
    let _spinner = Hidden::new();
    eprintln!("{BOLD}{} asks:{BOLD:#} {}", escape(server), escape_block(message));
    let answer = match params["url"].as_str().filter(|_| params["mode"] == "url") {
        Some(url) => {
            eprintln!("\n  {}\n", escape(url));
            dialog
                .agrees("Will you open this page?")
                .await
                .map(|agrees| agrees.then(|| json!({ "action": "accept" })))
        }
        None => dialog.form(Schema::of(&params["requestedSchema"])).await,
    };
    Ok(match answer {
        Some(Some(accepted)) => accepted,
        Some(None) => json!({ "action": "decline" }),
        None => json!({ "action": "cancel" }),
    })
}

/// Each method gives `None` at the end of the input, which cancels the elicitation.
struct Dialog<'a>(&'a mut mpsc::Receiver<String>);

impl Dialog<'_> {
    async fn form(&mut self, schema: Schema<'_>) -> Option<Option<Value>> {
        if !self.agrees("Will you answer?").await? {
            return Some(None);
        }
        let mut content = Map::new();
        for property in schema.properties() {
            content.extend(
                self.field(&property).await?.map(|value| (property.name.to_owned(), value)),
            );
        }
        Some(Some(json!({ "action": "accept", "content": content })))
    }

    /// An empty line leaves the field out, and so gives it its default.
    async fn field(&mut self, property: &Property<'_>) -> Option<Option<Value>> {
        let (schema, default) = (property.schema, property.schema.keyword("default"));
        if let Some(description) = schema.description() {
            eprintln!("{DIM}{}{DIM:#}", escape(description));
        }
        let hint = match (default, property.is_required) {
            (Some(default), _) => format!(", default {default}"),
            (None, false) => ", optional".into(),
            (None, true) => String::new(),
        };
        loop {
            let line =
                self.line(&format!("{} ({}{hint}):", property.name, schema.summary())).await?;
            let problem = match line.is_empty() {
                true if default.is_some() || !property.is_required => return Some(None),
                true => "is required".into(),
                false => match read_field(schema, &line) {
                    Ok(value) => return Some(Some(value)),
                    Err(problem) => problem,
                },
            };
            output::error(&format!("`{}` {problem}", property.name));
        }
    }

    async fn agrees(&mut self, question: &str) -> Option<bool> {
        loop {
            match self.line(&format!("{question} [y/n]")).await?.trim().to_lowercase().as_str() {
                "y" | "yes" => return Some(true),
                "n" | "no" => return Some(false),
                _ => {}
            }
        }
    }

    async fn line(&mut self, prompt: &str) -> Option<String> {
        eprint!("{} ", escape(prompt));
        self.0.recv().await
    }
}

/// The choices of a list are typed with commas between them.
fn read_field(schema: Schema<'_>, line: &str) -> Result<Value, String> {
    let texts: Vec<_> =
        if schema.is_list() { line.split(',').map(str::trim).collect() } else { vec![line] };
    let value = Schema::parse(&schema.read(&texts)?);
    let (choices, chosen) = match &value {
        Value::Array(items) => (schema.items().choices(), items.as_slice()),
        value => (schema.choices(), std::slice::from_ref(value)),
    };
    match choices.is_empty() || chosen.iter().all(|item| choices.contains(&item)) {
        true => Ok(value),
        false => Err(format!("must be {}", schema.summary())),
    }
}

/// A thread of its own reads them, since the runtime would wait for a blocking task at its end.
pub fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel(1);
    // Without a thread the sender is dropped, which reads as the end of the input.
    _ = std::thread::Builder::new().spawn(move || {
        let mut line = String::new();
        while matches!(io::stdin().lock().take(MAX_LINE_BYTES).read_line(&mut line), Ok(1..))
            && sender.blocking_send(line.trim_end_matches(['\r', '\n']).to_owned()).is_ok()
        {
            line.clear();
        }
    });
    receiver
}
