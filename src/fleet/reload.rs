//! What a changed entry means for the server that is running. It does no I/O.

use crate::{client::server::Server, policy::Failure, settings::Identity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Change {
    /// The server is left alone.
    None,
    /// The running server takes the new settings.
    Apply,
    /// The server finishes its calls, and a new one starts.
    Replace,
}

/// An entry, with the identity that it was connected with, or would be now.
#[derive(Clone, Copy)]
pub(super) struct Resolved<'a> {
    pub entry: &'a Result<Server, Failure>,
    pub identity: Option<Identity>,
}

/// `is_started` is false for an entry that was disabled or invalid.
pub(super) fn change(old: Resolved<'_>, is_started: bool, new: Resolved<'_>) -> Change {
    let (was, is) = match (old.entry, new.entry) {
        (Ok(was), Ok(is)) => (was, is),
        (Err(was), Err(is)) if was.as_str() == is.as_str() => return Change::None,
        _ => return Change::Replace,
    };
    // Equal settings can still resolve differently, as when a token's variable has changed.
    let has_moved = old.identity.zip(new.identity).is_some_and(|(was, is)| was != is);
    let may_work_now = !is_started && new.identity.is_some();
    if was.transport != is.transport || has_moved || may_work_now {
        Change::Replace
    } else if was.settings == is.settings {
        Change::None
    } else if is_started && was.settings.connects_as(&is.settings) {
        Change::Apply
    } else {
        Change::Replace
    }
}

#[cfg(all(test, feature = "stdio"))]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, sample::subsequence, test_runner::RngSeed};

    use super::*;
    use crate::{policy::Policy, settings::ProtocolMode};

    const WAIT: Duration = Duration::from_secs(7);

    /// An edit of one key, and what that alone requires.
    type Edit = (fn(Server) -> Server, Change);

    const EDITS: [Edit; 25] = [
        (|it| it.timeout(WAIT), Change::Apply),
        (|it| it.connect_timeout(WAIT), Change::Apply),
        (|it| it.keepalive_timeout(WAIT), Change::Replace),
        (|it| it.max_concurrent_calls(7), Change::Apply),
        (|it| it.policy(Policy::new().idle_timeout(WAIT)), Change::Apply),
        (|it| it.include_tools(["a"]), Change::Apply),
        (|it| it.exclude_tools(["b"]), Change::Apply),
        (|it| it.sampling_timeout(WAIT), Change::Apply),
        (|it| it.sampling_max_rpm(7), Change::Apply),
        (|it| it.sampling_max_tokens_cap(7), Change::Apply),
        (|it| it.elicitation_timeout(WAIT), Change::Apply),
        (|it| it.lazy(true), Change::Apply),
        (|it| it.isolate(true), Change::Apply),
        (|it| it.secret("a secret"), Change::Apply),
        (|it| it.arg("--verbose"), Change::Replace),
        (|it| it.env("A", "1"), Change::Replace),
        (|it| it.inherit_env(true), Change::Replace),
        (|it| it.cwd("/"), Change::Replace),
        (|it| it.end_detached(true), Change::Replace),
        (|it| it.malware_check(false), Change::Replace),
        (|it| it.protocol(ProtocolMode::Legacy), Change::Replace),
        (|it| it.max_message_bytes(7), Change::Replace),
        (|it| it.sampling(false), Change::Replace),
        (|it| it.elicitation(false), Change::Replace),
        (|it| it.enabled(false), Change::Replace),
    ];

    fn edited(edits: &[usize]) -> Result<Server, Failure> {
        Ok(edits.iter().fold(Server::stdio("server"), |server, edit| EDITS[*edit].0(server)))
    }

    fn edits() -> impl Strategy<Value = Vec<usize>> {
        subsequence(Vec::from_iter(0..EDITS.len()), 0..4)
    }

    fn resolved<'a>(entry: &'a Result<Server, Failure>, identity: &str) -> Resolved<'a> {
        Resolved { entry, identity: Some(Identity::of([("token", identity)])) }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_change_costs_what_the_dearest_of_its_keys_costs(before in edits(), after in edits()) {
            let differing = (0..EDITS.len()).filter(|it| before.contains(it) != after.contains(it));
            let dearest = differing.map(|edit| EDITS[edit].1).max().unwrap_or(Change::None);
            let (old, new) = (edited(&before), edited(&after));
            prop_assert_eq!(change(resolved(&old, "a"), true, resolved(&new, "a")), dearest);
        }

        #[test]
        fn other_credentials_or_a_server_that_never_started_always_mean_a_new_one(before in edits(), after in edits()) {
            let (old, new) = (edited(&before), edited(&after));
            prop_assert_eq!(change(resolved(&old, "a"), true, resolved(&new, "b")), Change::Replace);
            prop_assert_eq!(change(resolved(&old, "a"), false, resolved(&new, "a")), Change::Replace);
        }
    }
}
