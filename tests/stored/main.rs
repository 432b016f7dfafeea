//! Opens the files that each release wrote, by their own names.
//!
//! `v1/` is a state directory as release b8c89f9 left it, and `fc7e42d/` has the formats which that
//! release added. Never edit them by hand. To add a case, copy this folder into a checkout of that
//! commit, run its ignored test there, and copy the new files back.

#![cfg(feature = "oauth")]

#[cfg(all(feature = "gateway", feature = "testkit"))]
mod added_in_fc7e42d;
mod cases;
mod encrypted_keys;
mod logins;
mod mock;
mod state_dir;
mod tool_cache;

use mcp_tether::{Config, Fleet};

#[tokio::test]
#[ignore = "writes the fixtures, and is meant for the released commit"]
async fn write_the_fixtures() {
    for case in cases::all() {
        let mock = mock::Mock::new(&case);
        let server = mock.server(&state_dir::fixtures());
        if case.has_login {
            mock::log_in(&server).await;
        }
        let fleet = Fleet::start(Config::from_iter([(case.name, server.lazy(true))]));
        fleet.settled().await;
        assert_eq!(fleet.tools().len(), 1, "{}: {:?}", case.name, fleet.members()[0].status());
        fleet.shutdown().await;
    }
}
