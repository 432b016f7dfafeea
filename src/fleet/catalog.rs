//! The tools of all servers, under names that a model can use.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::names::CATALOG;
use crate::protocol::Tool;

/// One server's tool in a fleet's catalog. Clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogTool {
    name: Arc<str>,
    server: Arc<str>,
    tool: Tool,
    is_for_model: bool,
}

impl CatalogTool {
    /// `mcp__server__tool`, in at most 64 characters of `A-Z a-z 0-9 _ -`.
    ///
    /// It ends in a hash if it was cut or cleaned, or could be read in two ways. It depends on
    /// those two names alone, so it is the same in every run, whatever else is in the fleet.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of the server that offers it.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The server's own name, description and schemas for it.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }
}

/// One server's part of the catalog, in order.
pub(super) fn section(server: &Arc<str>, tools: &[Tool]) -> Arc<[CatalogTool]> {
    let entry = |tool: &Tool| CatalogTool {
        name: CATALOG.name(server, tool.name()).into(),
        server: server.clone(),
        tool: tool.clone(),
        is_for_model: tool.is_visible_to_model(),
    };
    let mut entries: Vec<_> = tools.iter().map(entry).collect();
    entries.sort_unstable_by(|a, b| a.tool.name().cmp(b.tool.name()));
    entries.into()
}

/// A change costs only its own server's tools. The whole is joined when somebody asks for it.
#[derive(Default)]
pub(super) struct Catalog {
    sections: BTreeMap<Arc<str>, Section>,
    /// The names that do not spell out their server and tool, and those that a model may not call.
    exceptions: HashMap<Arc<str>, CatalogTool>,
    whole: Option<Arc<[CatalogTool]>>,
}

struct Section {
    entries: Arc<[CatalogTool]>,
    /// Withdrawn entries stay, so that their names still route.
    is_published: bool,
}

impl Catalog {
    /// An empty list withdraws the server's tools.
    pub fn publish(&mut self, server: &Arc<str>, entries: Arc<[CatalogTool]>) {
        self.whole = None;
        if entries.is_empty() {
            self.sections.entry(server.clone()).and_modify(|section| section.is_published = false);
            return;
        }
        self.forget(server);
        for entry in entries
            .iter()
            .filter(|entry| !entry.is_for_model || CATALOG.read_plain(&entry.name).is_none())
        {
            self.exceptions.entry(entry.name.clone()).or_insert_with(|| entry.clone());
        }
        self.sections.insert(server.clone(), Section { entries, is_published: true });
    }

    pub fn forget(&mut self, server: &str) {
        let Some(section) = self.sections.remove(server) else { return };
        self.whole = None;
        for entry in section.entries.iter() {
            if self.exceptions.get(&entry.name).is_some_and(|holder| holder.server == entry.server)
            {
                self.exceptions.remove(&entry.name);
            }
        }
    }

    /// The server and the tool that a model means by `name`.
    pub fn resolve(&self, name: &str) -> Option<(String, String)> {
        let (server, tool) = match self.exceptions.get(name) {
            Some(entry) => entry.is_for_model.then(|| (entry.server(), entry.tool.name()))?,
            None => CATALOG.read_plain(name)?,
        };
        Some((server.to_owned(), tool.to_owned()))
    }

    pub fn tool(&self, name: &str) -> Option<CatalogTool> {
        let (server, tool) = self.resolve(name)?;
        let entries = &self.sections.get(&*server).filter(|it| it.is_published)?.entries;
        entries.binary_search_by(|it| it.tool.name().cmp(&tool)).ok().map(|at| entries[at].clone())
    }

    pub fn whole(&mut self) -> Arc<[CatalogTool]> {
        let published = self.sections.values().filter(|section| section.is_published);
        let entries = published
            .flat_map(|section| section.entries.iter().filter(|entry| entry.is_for_model).cloned());
        self.whole.get_or_insert_with(|| entries.collect()).clone()
    }
}
