//! Which of a server's tools the host may see and call.

use std::sync::Arc;

use glob::Pattern;

use crate::{
    policy::{Failure, FailureKind},
    protocol::Tool,
    settings::Settings,
};

#[derive(Debug, Default)]
pub(super) struct Filter {
    /// `None` lets every tool in.
    include: Option<Vec<Pattern>>,
    exclude: Vec<Pattern>,
}

impl Filter {
    /// A glob that does not parse is refused: skipping it could expose a tool.
    pub fn new(settings: &Settings) -> Result<Self, Failure> {
        Ok(Self {
            include: settings.include_tools.as_deref().map(patterns).transpose()?,
            exclude: patterns(&settings.exclude_tools)?,
        })
    }

    pub fn apply(&self, tools: &Arc<[Tool]>) -> Arc<[Tool]> {
        if self.include.is_none() && self.exclude.is_empty() {
            return tools.clone();
        }
        tools.iter().filter(|tool| self.allows(tool.name())).cloned().collect()
    }

    pub fn allows(&self, tool: &str) -> bool {
        let matches = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(tool));
        self.include.as_deref().is_none_or(matches) && !matches(&self.exclude)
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
