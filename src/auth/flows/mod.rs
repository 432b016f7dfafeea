//! The flows in which a person takes part.

mod callback;
pub(super) mod code;
pub(super) mod device;
pub(super) mod redirect;

pub(super) const DEVICE_CODE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
