//! `resources` and `prompts`: a list of all, or one of them.

use std::collections::BTreeMap;

use mcp_tether::{Error, ErrorKind, Fleet, Member};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    arguments::{Prompts, Resources},
    call::as_pair,
    content,
    exit::Exit,
    output::{self, BOLD, DIM, PLAIN, Printer, escape},
    table::{TextTable, terminal_width},
    target::is_url,
    tools::{failures, report, start},
};

/// A resource, a template or a prompt.
#[derive(Serialize)]
struct Offer {
    server: String,
    /// Its URI, template or name.
    #[serde(skip)]
    key: String,
    #[serde(skip)]
    summary: String,
    definition: Box<RawValue>,
}

/// Every server's list, and a sentence for each server that has given none.
#[derive(Default)]
struct Offers {
    lists: BTreeMap<&'static str, Vec<Offer>>,
    failures: Vec<String>,
}

pub async fn resources(
    fleet: &Fleet,
    Resources { target, uri }: Resources,
    printer: Printer,
) -> Result<(), Exit> {
    start(fleet, target.load()?).await;
    let Some(uri) = uri else {
        let mut offers = Offers { failures: failures(fleet), ..Offers::default() };
        offers.add("resources", fleet.list_resources().await, |it| {
            (it.uri(), it.description().or(it.name()), it.json())
        });
        offers.add("templates", fleet.list_resource_templates().await, |it| {
            (it.uri_template(), it.description().or(it.name()), it.json())
        });
        return offers.print("resource", printer).await;
    };
    let result = fleet.read_resource(&uri).await.map_err(|error| unrouted(fleet, error))?;
    printer.print(&result.json(), || result.contents().iter().map(content::part).collect()).await
}

pub async fn prompts(
    fleet: &Fleet,
    Prompts { target, prompt, arg }: Prompts,
    printer: Printer,
) -> Result<(), Exit> {
    let is_stray =
        target.server.as_deref().is_some_and(|word| !is_url(word) && as_pair(word).is_some());
    let arguments: Option<BTreeMap<_, _>> = arg.iter().map(|word| as_pair(word)).collect();
    let arguments = arguments
        .filter(|_| !is_stray)
        .ok_or_else(|| Exit::usage("write each argument as --arg key=value"))?;
    start(fleet, target.load()?).await;
    let Some(name) = prompt else {
        let mut offers = Offers { failures: failures(fleet), ..Offers::default() };
        offers.add("prompts", fleet.list_prompts().await, |it| {
            let summary = signature(it.arguments()) + &it.description().unwrap_or_default();
            (it.name(), Some(summary), it.json())
        });
        return offers.print("prompt", printer).await;
    };
    let result =
        fleet.get_prompt(&name, arguments).await.map_err(|error| unrouted(fleet, error))?;
    let message = |message: &mcp_tether::PromptMessage| {
        let body = message.content().as_ref().map(content::part).unwrap_or_default();
        format!("{DIM}{}:{DIM:#}\n{body}", escape(&message.role().unwrap_or_default()))
    };
    printer.print(&result.json(), || result.messages().iter().map(message).collect()).await
}

/// A prompt's arguments, such as `(city, state?) `.
fn signature(arguments: Option<&RawValue>) -> String {
    #[derive(Deserialize)]
    struct Argument {
        name: String,
        required: Option<bool>,
    }
    let arguments: Vec<Argument> =
        arguments.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
    let names: Vec<_> = arguments
        .into_iter()
        .map(|it| it.name + if it.required == Some(true) { "" } else { "?" })
        .collect();
    if names.is_empty() { String::new() } else { format!("({}) ", names.join(", ")) }
}

/// Adds what the library cannot know: the servers that never started, and how to name one.
fn unrouted(fleet: &Fleet, error: Error) -> Exit {
    match error.kind() {
        ErrorKind::UnknownServer => {
            failures(fleet).iter().for_each(|failure| output::error(failure));
            Exit::not_run(format!("{error}; name the server after the config"))
        }
        ErrorKind::InvalidArguments => Exit::usage(error.to_string()),
        _ => error.into(),
    }
}

impl Offers {
    fn add<T>(
        &mut self,
        kind: &'static str,
        lists: Vec<(Member, Result<Vec<T>, Error>)>,
        read: impl Fn(&T) -> (Option<String>, Option<String>, &RawValue),
    ) {
        let offers = self.lists.entry(kind).or_default();
        for (member, list) in lists {
            match list {
                Ok(items) => {
                    offers.extend(items.iter().map(&read).map(|(key, summary, json)| Offer {
                        server: member.name().into(),
                        key: key.unwrap_or_default(),
                        summary: summary.unwrap_or_default(),
                        definition: json.to_owned(),
                    }))
                }
                Err(error) => self.failures.push(format!("{}: {error}", member.name())),
            }
        }
    }

    async fn print(self, noun: &str, printer: Printer) -> Result<(), Exit> {
        let mut table = TextTable::default();
        for Offer { server, key, summary, .. } in self.lists.values().flatten() {
            table.row([(DIM, server.as_str()), (BOLD, key), (PLAIN, output::first_line(summary))]);
        }
        printer.print(&self.lists, || table.render(terminal_width())).await?;
        report(&self.failures, self.lists.values().all(Vec::is_empty).then_some(noun), printer)
    }
}
