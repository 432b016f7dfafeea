//! The flows in which a person takes part.
//!
//! `code` sends a browser to the authorization server, `redirect` chooses where it comes back to,
//! and `callback` waits there. `device` shows a code instead, and polls.

pub(super) mod callback;
pub(super) mod code;
pub(super) mod device;
pub(super) mod redirect;
