//! The lists that a host gets, and the way from a name or a URI in them back to its server.

use std::collections::{HashMap, HashSet};

use futures_util::future::join_all;
use serde_json::value::RawValue;

use super::{
    list_cache::{Item, Items},
    message::Outcome,
    profile::Profile,
    view::{Target, View},
};
use crate::protocol::uri_template;
use crate::{
    client::{error::Error, tether::Tether},
    fleet::Naming,
    protocol::{LazyRaw, List, Method, ObjectBuilder, RpcError, Tool, json},
    util::lock::Lock,
};

/// Hosts put `mcp__` and their own name for the gateway in front, and model providers take 64 characters.
const NAMING: Naming = Naming { prefix: "", longest: 64 - "mcp__mcp-tether__".len() };
/// Far more than are listed at once, for a server that keeps inventing names.
const MAX_HASHED_NAMES: usize = 100_000;

/// The list that a method asks for, besides that of tools.
pub(super) fn list_of(method: &str) -> Option<List> {
    [List::PROMPTS, List::RESOURCES, List::TEMPLATES]
        .into_iter()
        .find(|it| it.method.name == method)
}

/// A result that holds `items`.
pub(super) fn listing(list: List, items: &[Box<RawValue>]) -> LazyRaw {
    json::raw(&HashMap::from([(list.key, items)])).into()
}

async fn fetch(list: List, tether: Tether) -> Result<Items, Error> {
    let item =
        |key: Option<String>, json: &RawValue| Some(Item { key: key?, json: json.to_owned() });
    Ok(match list.method {
        Method::LIST_PROMPTS => {
            let prompts = tether.list_prompts().await?;
            prompts.iter().filter_map(|it| item(it.name(), it.json())).collect()
        }
        Method::LIST_RESOURCES => {
            let resources = tether.list_resources().await?;
            resources.iter().filter_map(|it| item(it.uri(), it.json())).collect()
        }
        _ => {
            let templates = tether.list_resource_templates().await?;
            templates.iter().filter_map(|it| item(it.uri_template(), it.json())).collect()
        }
    })
}

/// The names that end in a hash, and so do not spell out their server and their tool or prompt.
#[derive(Default)]
pub(super) struct HashedNames(Lock<HashMap<String, (String, String)>>);

pub(super) struct Catalog<'a> {
    pub view: &'a View,
    pub profile: &'a Profile,
    pub hashed_names: &'a HashedNames,
}

impl Catalog<'_> {
    pub async fn tools(&self) -> Outcome {
        let mut tools = Vec::new();
        for Target { member, .. } in self.view.targets(self.profile).await? {
            for tool in member.tools().iter() {
                let json = without_tasks(tool);
                tools.push(match self.view.only {
                    Some(_) => json,
                    None => self.renamed(member.name(), tool.name(), &json),
                });
            }
        }
        Ok(listing(List::TOOLS, &tools))
    }

    /// The list of all servers. Of two resources with one URI, it has the one that would be read.
    pub async fn joined(&self, list: List) -> Outcome {
        let (mut joined, mut uris) = (Vec::new(), HashSet::new());
        let lists = self.lists(list, true).await?;
        for (target, items) in &lists {
            for Item { key, json } in items.iter() {
                match list.method {
                    Method::LIST_PROMPTS => {
                        joined.push(self.renamed(target.member.name(), key, json))
                    }
                    _ => joined.extend(uris.insert(key).then(|| json.clone())),
                }
            }
        }
        Ok(listing(list, &joined))
    }

    /// The server of a tool or a prompt. `name` becomes that server's own name for it.
    pub async fn resolve(&self, name: &mut String, list: List) -> Result<Option<Target>, RpcError> {
        if let Some(only) = &self.view.only {
            return self.view.find(only, self.profile);
        }
        let read = || match NAMING.read_plain(name) {
            Some((server, own)) => Some((server.to_owned(), own.to_owned())),
            None => self.hashed_names.0.lock().get(name).cloned(),
        };
        let mut pair = read();
        if pair.is_none() {
            // The host may have the name from another replica, or from before a restart.
            Box::pin(async {
                match list.method {
                    Method::LIST_TOOLS => self.tools().await,
                    _ => self.joined(list).await,
                }
            })
            .await?;
            pair = read();
        }
        let Some((server, own)) = pair else { return Ok(None) };
        Ok(self.view.find(&server, self.profile)?.inspect(|_| *name = own))
    }

    /// The server that lists a URI, else the one whose template fits it best, else the only one with resources.
    pub async fn server_of(&self, uri: &str) -> Result<Option<Target>, RpcError> {
        if let Some(only) = &self.view.only {
            return self.view.find(only, self.profile);
        }
        let mut targets = self.view.targets(self.profile).await?;
        targets.retain(|it| it.member.server_info().is_some_and(|info| info.offers("resources")));
        if targets.len() == 1 {
            return Ok(targets.pop());
        }
        for is_fresh in [false, true] {
            let mut lists = self.lists(List::RESOURCES, is_fresh).await?.into_iter();
            if let Some((target, _)) = lists.find(|(_, items)| items.iter().any(|it| it.key == uri))
            {
                return Ok(Some(target));
            }
            let fits = self.lists(List::TEMPLATES, is_fresh).await?.into_iter().filter_map(
                |(target, items)| {
                    Some((
                        items.iter().filter_map(|it| uri_template::fit(&it.key, uri)).max()?,
                        target,
                    ))
                },
            );
            if let Some((_, target)) = fits.min_by_key(|(fit, _)| std::cmp::Reverse(*fit)) {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    /// The list of each server that offers one.
    async fn lists(&self, list: List, is_fresh: bool) -> Result<Vec<(Target, Items)>, RpcError> {
        let targets = self.view.targets(self.profile).await?;
        let lists = targets.into_iter().filter_map(|target| {
            let request = fetch(list, target.member.offering(list.capability)?);
            Some(async move {
                let key = (list.method.name, target.member.name());
                let items = target.backend.lists.get(key, is_fresh, request).await;
                (target, items)
            })
        });
        Ok(join_all(lists).await)
    }

    fn renamed(&self, server: &str, own: &str, item: &RawValue) -> Box<RawValue> {
        let name = NAMING.name(server, own);
        let mut renamed = ObjectBuilder::from(item, Some("name"));
        renamed.push("name", &name);
        if NAMING.read_plain(&name).is_none() {
            let mut hashed = self.hashed_names.0.lock();
            if hashed.len() >= MAX_HASHED_NAMES {
                hashed.clear();
            }
            hashed.insert(name, (server.to_owned(), own.to_owned()));
        }
        renamed.finish()
    }
}

/// The gateway follows a task itself, so to the host every tool is a plain one.
fn without_tasks(tool: &Tool) -> Box<RawValue> {
    match tool.task_support().as_deref() {
        Some("required" | "optional") => {
            ObjectBuilder::from(tool.json(), Some("execution")).finish()
        }
        _ => tool.json().to_owned(),
    }
}
