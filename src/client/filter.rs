//! Which of a server's tools the host may see and call.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use glob::Pattern;
use serde_json::value::RawValue;

use crate::{
    policy::{Failure, FailureKind},
    protocol::{Tool, json, with_member},
    settings::{Settings, ToolRules},
    util::printable::printable,
};

#[derive(Debug, Default)]
pub(crate) struct Filter {
    /// `None` lets every tool in.
    include: Option<Vec<Pattern>>,
    exclude: Vec<Pattern>,
    rules: Vec<ToolRules>,
    has_warned: AtomicBool,
}

impl Filter {
    /// A glob that does not parse is refused: skipping it could expose a tool.
    pub fn new(settings: &Settings) -> Result<Self, Failure> {
        Ok(Self {
            include: settings.include_tools.as_deref().map(patterns).transpose()?,
            exclude: patterns(&settings.exclude_tools)?,
            rules: settings.tool_rules.clone(),
            has_warned: AtomicBool::new(false),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.include.is_none() && self.exclude.is_empty() && self.rules.is_empty()
    }

    pub fn apply(&self, server: &str, tools: &Arc<[Tool]>) -> Arc<[Tool]> {
        if self.is_empty() {
            return tools.clone();
        }
        self.warn_of_unmatched(server, tools);
        let is_denied = |tool: &Tool| self.is_denied(tool.name());
        if !tools.is_empty() && tools.iter().all(is_denied) && !self.has_warned.swap(true, Relaxed)
        {
            let server = printable(server.into());
            tracing::warn!("the settings of the config's own host deny every tool of `{server}`");
        }
        tools.iter().filter(|tool| self.allows(tool.name())).cloned().collect()
    }

    /// Warns, once, of globs that match none of a server's tools: a typo hides or exposes a tool.
    fn warn_of_unmatched(&self, server: &str, tools: &[Tool]) {
        let unmatched: Vec<_> = (self.include.iter().flatten().chain(&self.exclude))
            .filter(|pattern| !tools.iter().any(|tool| pattern.matches(tool.name())))
            .map(|pattern| format!("`{pattern}`"))
            .collect();
        if !tools.is_empty() && !unmatched.is_empty() && !self.has_warned.swap(true, Relaxed) {
            let (server, globs) = (printable(server.into()), printable(unmatched.join(" or ")));
            tracing::warn!("no tool of `{server}` matches {globs} in its filter");
        }
    }

    /// A page of `tools/list` without the hidden tools.
    pub fn apply_to_page(&self, page: Box<RawValue>) -> Box<RawValue> {
        let tools = json::field::<Vec<&RawValue>>(&page, "tools").filter(|_| !self.is_empty());
        let Some(mut tools) = tools else { return page };
        tools.retain(|tool| self.allows_item(tool));
        with_member(&page, "tools", &tools)
    }

    pub fn allows_item(&self, tool: &RawValue) -> bool {
        self.is_empty() || json::field::<String>(tool, "name").is_some_and(|it| self.allows(&it))
    }

    pub fn allows(&self, tool: &str) -> bool {
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(tool));
        self.include.as_deref().is_none_or(matches)
            && !matches(&self.exclude)
            && !self.is_denied(tool)
    }

    fn is_denied(&self, tool: &str) -> bool {
        self.rules.iter().any(|rules| rules.deny(tool))
    }
}

fn patterns(globs: &[String]) -> Result<Vec<Pattern>, Failure> {
    let parse = |glob: &String| {
        Pattern::new(glob).map_err(|error| {
            let message = format!("the tool filter `{glob}` is not a glob: {}", error.msg);
            Failure::new(FailureKind::InvalidSettings, message).with_source(error)
        })
    };
    globs.iter().map(parse).collect()
}
