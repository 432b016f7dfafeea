use std::sync::Arc;

use crate::client::events::{BroadcastEvent, Event};

/// Something that happened in a [`Fleet`](crate::Fleet).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FleetEvent {
    /// It happened to one server.
    ///
    /// [`Event::Tools`] holds the tools that pass the server's filters. It is the only way in which
    /// the catalog changes, and the catalog has changed by the time that it is heard.
    #[non_exhaustive]
    Server {
        /// The server's name.
        name: Arc<str>,
        /// What happened.
        event: Event,
    },
    /// A server is no longer in the fleet. This follows its `stopped` state.
    #[non_exhaustive]
    Removed {
        /// The server's name.
        name: Arc<str>,
    },
    /// This listener fell behind, and lost that many events.
    Missed(u64),
}

impl BroadcastEvent for FleetEvent {
    fn missed(count: u64) -> Self {
        Self::Missed(count)
    }

    fn of_server(&self) -> Option<(&str, &Event)> {
        match self {
            Self::Server { name, event } => Some((name, event)),
            Self::Removed { .. } | Self::Missed(_) => None,
        }
    }
}
