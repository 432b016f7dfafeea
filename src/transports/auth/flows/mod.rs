//! The flows in which a person takes part.

mod callback;
pub(super) mod code;
pub(super) mod device;
pub(super) mod redirect;
pub(super) mod response;
