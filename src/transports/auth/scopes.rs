//! Sets of scopes, and which of them a login asks for.

use serde::{Deserialize, Serialize};

/// More would not fit in a URL, and a server must not grow our record without end.
const MAX_SCOPES: usize = 256;

/// Scopes without repeats, in the order in which they were first named.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scopes(Vec<String>);

impl Scopes {
    /// Reads a list with spaces between its items. An item with other than visible ASCII is dropped.
    pub(super) fn parse(list: &str) -> Self {
        let items = list.split_ascii_whitespace();
        Self::default().extended(items.filter(|item| item.bytes().all(|b| b.is_ascii_graphic())))
    }

    pub(super) fn union(self, other: &Self) -> Self {
        self.extended(other.0.iter().map(String::as_str))
    }

    /// Adds the scopes of a token reply, between which some issuers put commas. A scope may hold a
    /// comma too, so one that was asked for stays whole.
    pub(super) fn with_granted(self, list: &str) -> Self {
        let new = list.split_ascii_whitespace().filter(|item| !self.contains(item));
        let granted = Self::parse(&Vec::from_iter(new).join(" ").replace(',', " "));
        self.union(&granted)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of a `scope` parameter, which is left out when there are none.
    pub(super) fn parameter(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.0.join(" "))
    }

    pub(super) fn contains(&self, scope: &str) -> bool {
        self.0.iter().any(|held| held == scope)
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|scope| self.contains(scope))
    }

    fn extended<'a>(mut self, scopes: impl Iterator<Item = &'a str>) -> Self {
        for scope in scopes {
            if self.0.len() < MAX_SCOPES && !self.contains(scope) {
                self.0.push(scope.to_owned());
            }
        }
        self
    }
}

/// Everything that decides the scopes of one login.
#[derive(Default)]
pub(super) struct ScopeSources {
    pub(super) configured: Option<Scopes>,
    pub(super) challenged: Scopes,
    /// The resource metadata's `scopes_supported`.
    pub(super) supported: Scopes,
    /// Those of the token that this login replaces.
    pub(super) held: Scopes,
    /// Those that the server has found missing, now or earlier.
    pub(super) missing: Scopes,
    pub(super) step_up: bool,
}

impl ScopeSources {
    pub(super) fn choose(self) -> Scopes {
        let base = match self.configured {
            configured if self.step_up => {
                self.held.union(&configured.unwrap_or_default()).union(&self.challenged)
            }
            Some(configured) => configured,
            None if self.challenged.is_empty() => self.held.union(&self.supported),
            None => self.held.union(&self.challenged),
        };
        base.union(&self.missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered() -> ScopeSources {
        ScopeSources {
            challenged: Scopes::parse("write"),
            supported: Scopes::parse("all"),
            ..ScopeSources::default()
        }
    }

    #[test]
    fn settings_come_before_the_challenge_and_the_challenge_before_the_metadata() {
        let configured = ScopeSources { configured: Some(Scopes::parse("read")), ..offered() };
        assert_eq!(configured.choose().parameter().unwrap(), "read");
        assert_eq!(offered().choose().parameter().unwrap(), "write");
        let unchallenged = ScopeSources { challenged: Scopes::default(), ..offered() };
        assert_eq!(unchallenged.choose().parameter().unwrap(), "all");
        assert_eq!(ScopeSources::default().choose().parameter(), None);
    }

    #[test]
    fn a_step_up_keeps_the_old_scopes() {
        let (configured, held) = (Some(Scopes::parse("read")), Scopes::parse("read list"));
        let sources = ScopeSources { configured, held, step_up: true, ..offered() };
        assert_eq!(sources.choose().parameter().unwrap(), "read list write");
    }

    #[test]
    fn granted_scopes_may_have_commas_between_them() {
        let granted = Scopes::parse("a x,y").with_granted("a,b, c x,y");
        assert_eq!(granted.parameter().unwrap(), "a x,y b c");
    }

    #[test]
    fn a_scope_cannot_carry_control_characters() {
        assert_eq!(Scopes::parse("a \u{1b}[2J a b").parameter().unwrap(), "a b");
    }
}
