//! Another host's rules for tools, which name a tool together with its server.

use std::sync::Arc;

use glob::Pattern;
use serde::{Serialize, Serializer};

/// One list of rules, as it applies to one server.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ToolRules {
    /// What that host puts before the name of one of this server's tools, in each of its spellings.
    prefixes: Vec<String>,
    /// The last rule that matches decides. All of a file's servers share the list.
    rules: Arc<[ToolRule]>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolRule {
    pattern: Pattern,
    pub denies: bool,
}

impl ToolRule {
    /// `pattern` may have the wildcards `*` and `?`.
    pub fn new(pattern: &str, denies: bool) -> Option<Self> {
        let keep = |it| if "*?".contains(it) { it } else { sanitised_character(it) };
        Some(Self { pattern: wildcards(&String::from_iter(pattern.chars().map(keep)))?, denies })
    }
}

/// For the key of a cache.
impl Serialize for ToolRule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.pattern.as_str(), self.denies).serialize(serializer)
    }
}

impl ToolRules {
    pub fn new(prefixes: Vec<String>, rules: Arc<[ToolRule]>) -> Self {
        Self { prefixes, rules }
    }

    pub fn deny(&self, tool: &str) -> bool {
        self.prefixes.iter().any(|prefix| {
            let name = sanitised(&format!("{prefix}{tool}"));
            self.rules.iter().rfind(|rule| rule.pattern.matches(&name)).is_some_and(|it| it.denies)
        })
    }
}

/// A glob in which several `*` in a row mean what one does. `Pattern` reads `**` as directories.
pub(crate) fn wildcards(glob: &str) -> Option<Pattern> {
    let mut characters = Vec::from_iter(glob.chars());
    characters.dedup_by(|one, other| *one == '*' && *other == '*');
    Pattern::new(&String::from_iter(characters)).ok()
}

/// Hosts replace the characters that a model's API refuses in a tool's name.
pub(crate) fn sanitised(name: &str) -> String {
    name.chars().map(sanitised_character).collect()
}

fn sanitised_character(character: char) -> char {
    if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' }
}
