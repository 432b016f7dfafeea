//! OAuth and token storage.

/// What the host plugs into OAuth.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hooks {}

pub use crate::settings::oauth::{Flow, OAuth, UnknownFlow};
