//! The lists that a host gets, and the way from a name or a URI in them back to its server.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use futures_util::future::join_all;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{json, value::RawValue};
use tracing::warn;

use super::{
    lists::{Items, task_support},
    message::{Outcome, invalid},
    peer::Peer,
    profile::Profile,
    schema::for_strict_hosts,
    upstreams::Target,
};
use crate::{
    fleet::Naming,
    protocol::{LazyRaw, List, Method, ObjectBuilder, RpcError, json, uri_template},
    util::{
        lock::Lock,
        printable::{printable, shortened_name},
    },
};

/// Hosts put `mcp__` and their own name for the gateway in front, and model providers take 64 characters.
const NAMING: Naming = Naming { prefix: "", longest: 64 - "mcp__mcp-tether__".len() };
/// Far more than are listed at once, for a server that keeps inventing names.
const MAX_HASHED_NAMES: usize = 100_000;
const MAX_LINKS: usize = 10_000;
/// With a server's name, it ends the URI of a page that an earlier server has too.
const PAGE_OF: &str = "#mcp-tether=";

/// The names that end in a hash, and so do not spell out their server and their tool or prompt.
#[derive(Default)]
pub(super) struct HashedNames(Lock<HashMap<String, (String, String)>>);

/// What servers have handed out to one host, or to all that have no session.
#[derive(Default)]
pub(super) struct Links {
    /// The URIs of resource links, embedded resources and pages.
    resources: Uris,
    /// Any other string that has the form of a URI. It may well be another server's.
    mentioned: Uris,
    /// The servers of which the host has read a page of MCP Apps.
    shown: BTreeSet<Arc<str>>,
}

/// The hash of each URI and its host's name, newest first, with its server.
#[derive(Default)]
struct Uris(VecDeque<(u64, Arc<str>)>);

impl Links {
    /// Notes the URI that was `read`, if any, and those in the `result` of a tool, a prompt or a read.
    pub fn note(
        &mut self,
        host: &Profile,
        server: &Arc<str>,
        read: Option<&str>,
        result: Option<&str>,
    ) {
        if read.is_some_and(|uri| uri.starts_with("ui://")) {
            self.shown.insert(server.clone());
        }
        let Some(result) = result else { return };
        let host = hash_of_host(host);
        uris_in(result).take(MAX_LINKS / 10).for_each(|uri| self.mentioned.add(uri, host, server));
        let has_uri = result.contains(r#""uri""#) || result.contains(r#"esourceUri""#);
        let Some(result) = has_uri.then(|| serde_json::from_str(result).ok()).flatten() else {
            return;
        };
        let mut uris = Vec::from_iter(page_of(result));
        for items in
            json::members(result, ["content", "contents", "messages"]).into_iter().flatten()
        {
            json::for_each_item(items, |item| {
                let inner = |it, key| json::member(it, key).unwrap_or(it);
                uris.extend(json::field(inner(inner(item, "content"), "resource"), "uri"));
            });
        }
        uris.iter().for_each(|uri| self.resources.add(uri, host, server));
    }
}

impl Uris {
    fn add(&mut self, uri: &str, host: u64, server: &Arc<str>) {
        self.0.truncate(MAX_LINKS - 1);
        self.0.push_front((hash((uri, host)), server.clone()));
    }

    fn server_of(&self, uri: &str, host: &Profile) -> Option<Arc<str>> {
        let wanted = hash((uri, hash_of_host(host)));
        self.0.iter().find(|(known, _)| *known == wanted).map(|(_, server)| server.clone())
    }
}

fn hash_of_host(host: &Profile) -> u64 {
    hash(host.name_and_version())
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// Each word of a JSON text that has the form `scheme://…`.
fn uris_in(json: &str) -> impl Iterator<Item = &str> {
    let mut end = 0;
    memchr::memmem::find_iter(json.as_bytes(), "://").filter_map(move |at| {
        let in_scheme = |it: char| it.is_ascii_alphanumeric() || "+-.".contains(it);
        let start = end + json.get(end..at)?.trim_end_matches(in_scheme).len();
        end = at + json[at..].find(['"', '\\', ' '])?;
        Some(&json[start..end])
    })
}

/// The page of MCP Apps that a tool or a result names. The second form is deprecated.
fn page_of(item: &RawValue) -> Option<String> {
    let uri = json::member_at(item, &["_meta", "ui", "resourceUri"]);
    json::parse(uri.or_else(|| json::member_at(item, &["_meta", "ui/resourceUri"]))?)
}

/// A page's own URI and its server, if the gateway has added the server's name.
pub(super) fn own_page(uri: &str) -> Option<(&str, String)> {
    let (own, server) = uri.rsplit_once(PAGE_OF)?;
    Some((own, percent_decode_str(server).decode_utf8().ok()?.into()))
}

/// A result that holds `items`.
pub(super) fn listing(list: List, items: &[Box<RawValue>]) -> LazyRaw {
    json::raw(&HashMap::from([(list.key, items)])).into()
}

/// The name or the URI that an item is listed by.
fn key_of(list: List, item: &RawValue) -> Option<String> {
    let key = match list.method {
        Method::LIST_RESOURCES => "uri",
        Method::LIST_TEMPLATES => "uriTemplate",
        _ => "name",
    };
    json::field(item, key)
}

pub(super) struct Catalog<'a> {
    pub peer: &'a Arc<Peer>,
    pub profile: &'a Arc<Profile>,
    /// The one server, if the host sees no other.
    pub only: Option<&'a Target>,
}

impl Catalog<'_> {
    /// The whole list. Of two resources with one URI, it has the one that would be read.
    pub async fn list(&self, list: List) -> Outcome {
        if let Some(Target { upstream, .. }) = self.only {
            let items = upstream.list(list).await.map_err(|it| upstream.refusal(self.peer, &it))?;
            return Ok(listing(list, &Vec::from_iter(items.iter().map(|it| without_tasks(it)))));
        }
        let (mut joined, mut uris, mut pages) = (Vec::new(), HashSet::new(), HashMap::new());
        for (Target { upstream, .. }, items) in self.gather(list, true).await? {
            let server = &upstream.name;
            for (key, item) in items.iter().filter_map(|it| Some((key_of(list, it)?, it))) {
                joined.extend(match list.method {
                    Method::LIST_TOOLS => self.tool(server, &key, item, &mut pages),
                    Method::LIST_PROMPTS => Some(self.renamed(server, &key, item)),
                    _ => uris.insert(key).then(|| item.clone()),
                });
            }
        }
        Ok(listing(list, &joined))
    }

    /// A tool as a joined list has it. `pages` has the first server of each page so far.
    fn tool(
        &self,
        server: &Arc<str>,
        name: &str,
        tool: &RawValue,
        pages: &mut HashMap<String, Arc<str>>,
    ) -> Option<Box<RawValue>> {
        let tool = without_tasks(tool);
        let mended = for_strict_hosts(&tool, self.profile.revision.is_stateless());
        let mut tool = mended
            .inspect_err(|reason| {
                let name = printable(shortened_name(name));
                warn!(server = &**server, "the tool `{name}` is left out because {reason}");
            })
            .ok()?
            .unwrap_or(tool);
        if let Some(page) = page_of(&tool)
            && pages.entry(page.clone()).or_insert_with(|| server.clone()) != server
        {
            let ours = format!("{page}{PAGE_OF}{}", utf8_percent_encode(server, NON_ALPHANUMERIC));
            let meta = json::member(&tool, "_meta")?.get();
            let meta = meta.replace(json::raw(&page).get(), json::raw(&ours).get());
            let mut changed = ObjectBuilder::from(&tool, Some("_meta"));
            changed.push("_meta", &LazyRaw::of_line(meta).into_raw());
            tool = changed.finish();
        }
        Some(self.renamed(server, name, &tool))
    }

    /// The server of a tool or a prompt. `name` becomes that server's own name for it.
    pub async fn server_of_name(&self, name: &mut String, list: List) -> Result<Target, RpcError> {
        let hashed_names = &self.peer.upstreams.hashed_names;
        let read = || match NAMING.read_plain(name) {
            Some((server, own)) => Some((server.to_owned(), own.to_owned())),
            None => hashed_names.0.lock().get(name).cloned(),
        };
        if read().is_none() {
            // The host may have the name from another replica, or from before a restart.
            Box::pin(self.list(list)).await?;
        }
        if let Some((server, own)) = read()
            && let Some(target) = self.peer.find(&server, self.profile)?
        {
            *name = own;
            return Ok(target);
        }
        match list.method {
            Method::LIST_TOOLS => Box::pin(self.server_of_apps_tool(name)).await,
            _ => Err(invalid(format!("there is no prompt `{}`", shortened_name(name)))),
        }
    }

    /// A page calls a tool by its server's own name for it, and nothing says which page is calling.
    async fn server_of_apps_tool(&self, name: &str) -> Result<Target, RpcError> {
        let is_for_apps = |tool: &RawValue| {
            let visibility = json::member_at(tool, &["_meta", "ui", "visibility"]);
            let visibility =
                visibility.map(|it| json::parse::<Vec<String>>(it).unwrap_or_default());
            key_of(List::TOOLS, tool).is_some_and(|it| it == name)
                && visibility.is_none_or(|it| it.iter().any(|it| it == "app"))
        };
        let mut servers = self.gather(List::TOOLS, false).await?;
        let shown = self.peer.links.lock().shown.clone();
        // A host may have a page from its cache.
        servers.retain(|(Target { upstream, .. }, tools)| match shown.is_empty() {
            true => tools.iter().any(|tool| page_of(tool).is_some()),
            false => shown.contains(&upstream.name),
        });
        servers.retain(|(_, tools)| tools.iter().any(|tool| is_for_apps(tool)));
        let name = shortened_name(name);
        match <[_; 1]>::try_from(servers) {
            Ok([(target, _)]) => Ok(target),
            Err(none) if none.is_empty() => Err(invalid(format!("there is no tool `{name}`"))),
            Err(_) => Err(invalid(format!(
                "the pages of several servers have a tool `{name}`; give each server a gateway of its own"
            ))),
        }
    }

    /// The server that has handed a URI out, else the first that lists it, else the one whose template
    /// fits it best, else the only one that has resources, else one that has mentioned it.
    pub async fn server_of_uri(&self, uri: &str) -> Result<Target, RpcError> {
        if let Some(only) = self.only {
            return Ok(only.clone());
        }
        let find = |server: &str| self.peer.find(server, self.profile).ok().flatten();
        if let Some(target) = own_page(uri).and_then(|(_, server)| find(&server)) {
            return Ok(target);
        }
        let first = |lists: Vec<(Target, Items)>, key: &dyn Fn(&RawValue) -> Option<String>| {
            let has_it = |items: &Items| items.iter().any(|it| key(it).is_some_and(|it| it == uri));
            lists.into_iter().find(|(_, items)| has_it(items)).map(|(target, _)| target)
        };
        if uri.starts_with("ui://")
            && let Some(target) = first(self.gather(List::TOOLS, false).await?, &page_of)
        {
            return Ok(target);
        }
        let linked = self.peer.links.lock().resources.server_of(uri, self.profile);
        if let Some(target) = linked.and_then(|server| find(&server)) {
            return Ok(target);
        }
        for is_fresh in [false, true] {
            let mut listed = self.gather(List::RESOURCES, is_fresh).await?;
            listed.retain(|(it, _)| it.upstream.info().is_some_and(|it| it.offers("resources")));
            if let [(only, _)] = &listed[..] {
                return Ok(only.clone());
            }
            if let Some(target) = first(listed, &|it| key_of(List::RESOURCES, it)) {
                return Ok(target);
            }
            let fit = |it: &RawValue| uri_template::fit(&key_of(List::TEMPLATES, it)?, uri);
            let templates = self.gather(List::TEMPLATES, is_fresh).await?.into_iter();
            let fits = templates.filter_map(|(target, items)| {
                Some((items.iter().filter_map(|it| fit(it)).max()?, target))
            });
            if let Some((_, target)) = fits.min_by_key(|(fit, _)| Reverse(*fit)) {
                return Ok(target);
            }
        }
        let mentioned = self.peer.links.lock().mentioned.server_of(uri, self.profile);
        let in_meta = |tool: &RawValue| {
            uris_in(json::member(tool, "_meta")?.get()).find(|it| *it == uri).map(Into::into)
        };
        let tools = self.gather(List::TOOLS, false).await?;
        if let Some(target) =
            mentioned.and_then(|server| find(&server)).or_else(|| first(tools, &in_meta))
        {
            return Ok(target);
        }
        let message = "no server has handed out this resource, or lists it or a template for it";
        Err(RpcError::new(RpcError::RESOURCE_NOT_FOUND, message).with_data(json!({ "uri": uri })))
    }

    /// Each server's list: a new one if it `is_fresh`, or if there is no earlier one.
    async fn gather(&self, list: List, is_fresh: bool) -> Result<Vec<(Target, Items)>, RpcError> {
        let lists = self.peer.targets(self.profile)?.into_iter().map(|target| async move {
            let items = match target.upstream.known(list).filter(|_| !is_fresh) {
                Some(items) => items,
                None => target.upstream.list_in_time(list).await,
            };
            (target, items)
        });
        Ok(join_all(lists).await)
    }

    fn renamed(&self, server: &str, own: &str, item: &RawValue) -> Box<RawValue> {
        let name = NAMING.name(server, own);
        let mut renamed = ObjectBuilder::from(item, Some("name"));
        renamed.push("name", &name);
        if NAMING.read_plain(&name).is_none() {
            let mut hashed = self.peer.upstreams.hashed_names.0.lock();
            if hashed.len() >= MAX_HASHED_NAMES {
                hashed.clear();
            }
            hashed.insert(name, (server.to_owned(), own.to_owned()));
        }
        renamed.finish()
    }
}

/// The gateway follows a task itself, so to the host every tool is a plain one.
fn without_tasks(tool: &RawValue) -> Box<RawValue> {
    match task_support(tool) {
        Some("required" | "optional") => ObjectBuilder::from(tool, Some("execution")).finish(),
        _ => tool.to_owned(),
    }
}
