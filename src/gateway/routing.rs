//! Where a host's message goes, and which hosts may hear a server's. These are pure rules.

use crate::protocol::List;

pub(super) const LISTS: [List; 4] = [List::TOOLS, List::PROMPTS, List::RESOURCES, List::TEMPLATES];
/// Those that have lists, and so a `list_changed` notification.
pub(super) const LIST_CAPABILITIES: [&str; 3] = ["tools", "prompts", "resources"];

/// What a host sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    /// A server of its own, in a session that its own `initialize` or `server/discover` has opened.
    Transparent,
    /// One server whose session the gateway has opened: it is shared, or of the other era.
    One,
    Joined,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Route {
    /// To the one server.
    Pass,
    /// To the server of the tool or the prompt that it names.
    ByName(List),
    ByUri,
    /// To the server of the prompt or the resource in `ref`.
    ByReference,
    /// To every server, for the whole of its list.
    Gather(List),
    // The gateway answers these itself, since they are about its own session with the host.
    Greet,
    Pong,
    SetLogLevel,
    Subscribe,
    Unsubscribe,
    Listen,
    Refuse(&'static str),
}

pub(super) fn route(method: &str, is_stateless: bool, view: View) -> Route {
    let in_era = |of_stateless, route| match of_stateless == is_stateless {
        true => route,
        false => Route::Refuse("the host's revision has no such method"),
    };
    match (view, method) {
        (View::Transparent, _) => Route::Pass,
        (_, "initialize") => in_era(false, Route::Greet),
        (_, "server/discover") => in_era(true, Route::Greet),
        (_, "ping") => in_era(false, Route::Pong),
        (_, "logging/setLevel") => in_era(false, Route::SetLogLevel),
        (_, "resources/subscribe") => in_era(false, Route::Subscribe),
        (_, "resources/unsubscribe") => in_era(false, Route::Unsubscribe),
        (_, "subscriptions/listen") => in_era(true, Route::Listen),
        (_, "tools/list") => Route::Gather(List::TOOLS),
        _ if method.starts_with("tasks/") => {
            Route::Refuse("the gateway follows tasks itself: just call the tool")
        }
        (View::One, _) => Route::Pass,
        (View::Joined, "tools/call") => Route::ByName(List::TOOLS),
        (View::Joined, "prompts/get") => Route::ByName(List::PROMPTS),
        (View::Joined, "resources/read") => Route::ByUri,
        (View::Joined, "completion/complete") => Route::ByReference,
        (View::Joined, _) => list_of(method).map_or(
            Route::Refuse("with several servers, the gateway cannot tell whose method this is"),
            Route::Gather,
        ),
    }
}

pub(super) fn list_of(method: &str) -> Option<List> {
    LISTS.into_iter().find(|list| list.method.name == method)
}

/// Whether a host's notification goes to a server, which `is_own` if no other host has it.
pub(super) fn passes_notification(method: &str, view: View, is_own: bool) -> bool {
    match (view, method.strip_prefix("notifications/")) {
        (View::Transparent, _) => true,
        (_, Some("initialized" | "tasks" | "tasks/status")) => false,
        (_, Some("roots/list_changed")) => is_own,
        (View::One, Some("progress")) => is_own,
        (View::One, _) => crate::protocol::Method::named(method).is_none(),
        (View::Joined, _) => false,
    }
}

/// The hosts whose data a server's process has been given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Users<H> {
    #[default]
    Nobody,
    One(H),
    Several,
}

impl<H: PartialEq + Clone> Users<H> {
    pub fn add(&mut self, host: &H) {
        match self {
            Self::Nobody => *self = Self::One(host.clone()),
            Self::One(known) if known == host => {}
            _ => *self = Self::Several,
        }
    }

    /// Whether `host` may be shown what the process has written, such as its stderr.
    pub fn may_show(&self, host: &H) -> bool {
        match self {
            Self::Nobody => true,
            Self::One(known) => known == host,
            Self::Several => false,
        }
    }
}

/// Who may hear a server's message.
#[derive(Debug, PartialEq)]
pub(super) enum Audience<H> {
    /// The host of the call to which the wire ties it.
    Caller,
    Host(H),
    /// Every host, which is told only that this list has changed.
    ListChanged(&'static str),
    /// The hosts that have subscribed to its resource.
    Subscribers,
    /// The host that was sent its URL elicitation.
    Elicited,
    Everyone,
    Nobody,
}

/// The capability whose lists a notification says have changed.
pub(super) fn changed_list(method: &str) -> Option<&'static str> {
    let changed = method.strip_prefix("notifications/")?.strip_suffix("/list_changed")?;
    LIST_CAPABILITIES.into_iter().find(|it| *it == changed)
}

pub(super) fn audience<H: Clone>(
    method: &str,
    is_request: bool,
    is_tied: bool,
    users: &Users<H>,
) -> Audience<H> {
    let topic = method.strip_prefix("notifications/").filter(|_| !is_request);
    if let Some(list) = changed_list(method).filter(|_| !is_request) {
        return Audience::ListChanged(list);
    }
    match (topic, users) {
        (Some("resources/updated"), _) => Audience::Subscribers,
        (Some("elicitation/complete"), _) => Audience::Elicited,
        _ if is_tied => Audience::Caller,
        // It may be about any call that the process has had, even one that it has answered.
        (_, Users::One(host)) => Audience::Host(host.clone()),
        (_, Users::Nobody) if !is_request => Audience::Everyone,
        _ => Audience::Nobody,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_tied_to_no_call_reaches_a_host_only_if_no_other_has_used_the_process(
            used_by in prop::collection::vec(0..3u8, 0..4),
            method in select(&["notifications/message", "notifications/x", "x", "roots/list"][..]),
            is_request: bool,
        ) {
            let mut users = Users::default();
            used_by.iter().for_each(|host| users.add(host));
            for host in 0..3 {
                let is_alone = used_by.iter().all(|user| *user == host);
                let hears = match audience(method, is_request, false, &users) {
                    Audience::Host(hearer) => hearer == host,
                    other => other != Audience::Nobody,
                };
                prop_assert_eq!(hears, is_alone && !(is_request && used_by.is_empty()));
                prop_assert_eq!(users.may_show(&host), is_alone);
            }
        }

        #[test]
        fn a_method_that_we_do_not_know_is_passed_to_the_one_server(method in "[a-z]{1,5}/x", is_stateless: bool, is_own: bool) {
            prop_assume!(method != "tasks/x");
            for view in [View::Transparent, View::One] {
                prop_assert!(matches!(route(&method, is_stateless, view), Route::Pass));
                prop_assert!(passes_notification(&method, view, is_own));
            }
        }
    }
}
